"""Server time of every page and filter as a space grows. The method is in docs/performance.md.

It fills the installation that the environment names, so give it an empty one:
NIADRA_DATA_DIR=$(mktemp -d) python -m tests.benchmark.pages 100000 1000000
"""

import os
import sys
from datetime import UTC, datetime, timedelta

import django
import time_machine

from tests.benchmark.intake import median_ms
from tests.benchmark.population import populate
from tests.support.records import turn

FILTERS = [
    *(f"agent={agent}" for agent in ("sales", "rare", "retired")),
    *("flag=error", "flag=guard_acted", "mode=hash_only", "model=model-2", "kind=timer", "fidelity=gold"),
    *(
        "blocker=none",
        "blocker=any",
        "tier=kept",
        "tier=short",
        "agent=rare&tier=kept",
        "agent=billing&flag=handoff",
    ),
]
PAGES = [
    *("overview/", "turns/", "turns/turn-00000001/", "turns/wide/", "complaints/promotions/", "scenarios/"),
    *("sources/", "recording/", "setup/", "holds/", "erasures/", "retention/", "audit/", "webhooks/"),
]


def set_up():
    from apps.console.management.base import prepare_database
    from apps.spaces.models import Space
    from tests.support.world import World

    prepare_database()
    if not Space.objects.exists():
        with time_machine.travel(datetime.now(UTC) - timedelta(days=7)):
            World().configure("recording", sample_rate=0.05)
    return Space.objects.get(slug="acme-sandbox")


def requests(space):
    from django.test import Client

    from apps.access.gate import Person
    from apps.access.selectors import organisation_admins
    from apps.approvals.services import propose
    from apps.audit.actors import operator
    from apps.conversations.selectors import conversation_key
    from apps.spaces.services.keys import issue_key

    admin, source = organisation_admins()[0], space.sources.earliest("created_at")
    pages = Client(SERVER_NAME="localhost")
    pages.force_login(admin)
    key = issue_key(source, scopes=["track", "replay"], actor=operator()).secret
    api = Client(headers={"Authorization": f"Bearer {key}"})
    calls = [
        {"call_id": f"k{n}", "kind": "tool", "name": "step", "latency_ms": n, "args": "b:1"}
        for n in range(500)
    ]
    api.post("/v1/turns", {"turns": [turn(turn_id="wide", calls=calls)]}, "application/json")
    diff = propose(
        space, "recording", {"kept_days": 7, "required_pins": []}, reason="Benchmark", author=Person(admin)
    )

    paths = {path: path for path in (*PAGES, *(f"turns/?{query}" for query in FILTERS))} | {
        "turns/?until=(3 days ago)": f"turns/?until={datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M}",
        "sources/(id)/": f"sources/{source.id}/",
        "conversations/(key)/": f"conversations/{conversation_key(space, 'conversation-1')}/",
        "diffs/(id)/": f"diffs/{diff.id}/",
        "diffs/(id)/consequences/": f"diffs/{diff.id}/consequences/",
    }
    return {name: lambda path=path: pages.get(f"/s/{space.slug}/{path}") for name, path in paths.items()} | {
        "POST /v1/turns/search": lambda: api.post("/v1/turns/search", {"tier": "any"}, "application/json"),
        "GET /v1/turns/(id)": lambda: api.get("/v1/turns/turn-00000001"),
        "GET /v1/changes": lambda: api.get("/v1/changes"),
    }


def main(sizes):
    from django.db import connection

    from apps.replay.builds import follow_builds
    from niadra_console.processes import warm_up

    space, columns = set_up(), []
    warm_up()
    for size in sizes:
        populate(space.turns.count(), size)
        follow_builds()  # A job does this as turns arrive.
        if connection.vendor == "postgresql":
            connection.cursor().execute("VACUUM ANALYZE")  # What autovacuum would have done by then.
        columns.append({name: median_ms([request] * 11) for name, request in requests(space).items()})
    print(f"| Median ms | {' | '.join(f'{size:,} turns' for size in sizes)} |")
    print("|---" * (len(sizes) + 1) + "|")
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(f'{column[name]:.1f}' for column in columns)} |")


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main([int(size) for size in sys.argv[1:]])

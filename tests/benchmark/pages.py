"""Server time of every page and filter as a space grows. The method is in docs/performance.md.

It fills the installation that the environment names, so give it an empty one:
NIADRA_DATA_DIR=$(mktemp -d) python -m tests.benchmark.pages 100000 1000000
"""

import argparse
import os
from datetime import UTC, datetime, timedelta
from urllib.parse import urljoin

import django

from tests.benchmark import history
from tests.benchmark.population import multiply, populate
from tests.benchmark.timing import medians_ms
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
    *("problems/", "conversations/", "conversations/?flag=error", "conversations/?agent=rare"),
    *("overview/", "turns/", "turns/turn-00000001/", "turns/wide/", "complaints/promotions/", "scenarios/"),
    *("sources/", "recording/", "setup/", "holds/", "erasures/", "retention/", "audit/", "webhooks/"),
    *("overview/?period=90d&by=agent", "overview/?period=24h", "overview/?period=1h", "alerts/"),
    *("scores/", "recall/simulation/", "/people/access/"),
    *("overview/days/", "overview/changes/", "complaints/", "referrals/"),
    *(
        "overview/prices/",
        "turns/turn-00000001/calls/1/",
        "turns/-/compare/?turn=turn-00000001&turn=earlier-1",
    ),
    *("scenarios/changes/", "features/", "diffs/", "diffs/all/", "diffs/history/", "audit/seals/"),
    *("audit/receipts/50/", "webhooks/endpoints/alerts/", "/people/", "/projects/", "/audit/"),
]


def set_up():
    from apps.operations.management.base import prepare_database
    from apps.spaces.models import Space

    prepare_database()
    if not Space.objects.exists():
        history.live_through_history()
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
    yesterday = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    long = [turn(turn_id=f"long-{n}", conversation_id="long", started_at=yesterday) for n in range(500)]
    for start in range(0, len(long), 50):
        api.post("/v1/turns", {"turns": long[start : start + 50]}, "application/json")
    # The second takes replay from every turn, and its consequences count them.
    diff, sweeping = space.diffs.filter(status="pending").order_by("created_at")[:2] or [
        propose(space, "recording", body, reason="Benchmark", author=Person(admin))
        for body in ({"kept_days": 7, "required_pins": []}, {"required_pins": ["assembler"]})
    ]

    home = f"/s/{space.slug}/"
    paths = {path: path for path in (*PAGES, *(f"turns/?{query}" for query in FILTERS))} | {
        "turns/?until=(3 days ago)": f"turns/?until={datetime.now(UTC) - timedelta(days=3):%Y-%m-%dT%H:%M}",
        "sources/(id)/": f"sources/{source.id}/",
        "turns/(kept)/": f"turns/{history.KEPT_TURN}/",
        "conversations/(recent)/": f"conversations/{conversation_key(space, 'conversation-0')}/",
        "conversations/(promoted)/": f"conversations/{conversation_key(space, history.PROMOTED)}/",
        "conversations/(held)/": f"conversations/{conversation_key(space, history.HELD)}/",
        "conversations/(500 turns)/": f"conversations/{conversation_key(space, 'long')}/",
        "complaints/(key)/": f"complaints/{conversation_key(space, history.PROMOTED)}/",
        "holds/(id)/": f"holds/{space.legal_holds.earliest('created_at').id}/",
        "erasures/(id)/": f"erasures/{space.erasures.first().pk}/",
        "problems/(largest)/": f"problems/{space.problems.latest('turns').id}/",
        "scenarios/(id)/": f"scenarios/{space.scenarios.first().id}/",
        "audit/seals/(day)/": f"audit/seals/{datetime.now(UTC) - timedelta(days=20):%Y-%m-%d}/",
        "diffs/(id)/": f"diffs/{diff.id}/",
        "diffs/(id)/consequences/": f"diffs/{diff.id}/consequences/",
        "diffs/(of every turn)/consequences/": f"diffs/{sweeping.id}/consequences/",
    }
    return {name: lambda path=path: pages.get(urljoin(home, path)) for name, path in paths.items()} | {
        "POST /v1/turns/search": lambda: api.post("/v1/turns/search", {"tier": "any"}, "application/json"),
        "GET /v1/turns/(id)": lambda: api.get("/v1/turns/turn-00000001"),
        "GET /v1/changes": lambda: api.get("/v1/changes"),
    }


def main(sizes, copies):
    from django.db import connection

    from apps.measurement.settling import settle_all
    from apps.problems.grouping import group_failures
    from apps.replay.builds import follow_builds
    from niadra_console.processes import warm_up

    space, columns = set_up(), {}
    warm_up()

    def time_pages():
        if connection.vendor == "postgresql":
            connection.cursor().execute("VACUUM ANALYZE")  # What autovacuum would have done by then.
        columns[f"{space.turns.count():,} turns"] = medians_ms(requests(space), rounds=11)

    for size in sizes:
        populate(space.turns.filter(turn_id__startswith="turn-").count(), size)
        # Jobs do these as turns arrive.
        follow_builds()
        group_failures()
        settle_all()
        time_pages()
    if copies:
        multiply(copies)
        time_pages()
    print(f"| Median ms | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    for name in next(iter(columns.values())):
        print(f"| `{name}` | {' | '.join(f'{column[name]:.1f}' for column in columns.values())} |")


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+", type=int)
    parser.add_argument("--copies", type=int, default=0, help="then copy the turns so often, on PostgreSQL")
    main(**vars(parser.parse_args()))

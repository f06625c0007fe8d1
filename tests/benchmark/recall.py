"""The context read of a customer with 200 events. The method is in docs/performance.md.

It runs on the installation that `tests.benchmark.pages` filled, or on an empty one. With the same environment:
python -m tests.benchmark.recall
"""

import os
import time
from datetime import UTC, datetime, timedelta
from statistics import median, quantiles
from uuid import uuid4

import django

from tests.benchmark.pages import set_up
from tests.benchmark.workload import RECALL_POLICY

EVENTS, CONVERSATIONS, ROUNDS = 200, 10, 200
SENTENCE = "Preciso trocar o pedido que chegou ontem, porque o tamanho não serviu e a cor é outra. "


def add_customer(source):
    """A new one on each run, with six days of talk. Each conversation ends with an action and a handoff."""
    from tests.benchmark.customers import send_messages
    from tests.recall.support import action, handoff, said

    handle, items, each = (
        {"type": "email", "value": f"{uuid4().hex}@example.com"},
        [],
        EVENTS // CONVERSATIONS,
    )
    for name in (uuid4().hex for _ in range(CONVERSATIONS)):
        items += [said(SENTENCE * (1 + n % 2), name, handle) for n in range(each - 2)]
        items += [action("credit", "20 dollars", name, who=handle), handoff("Asked for a person", name)]
    for number, item in enumerate(items):
        item["occurred_at"] = datetime.now(UTC) - timedelta(days=6) * (1 - number / EVENTS)
    send_messages(source, items)
    return handle


def main():
    from django.db import connection

    from apps.audit.actors import operator
    from apps.spaces.documents import parse
    from apps.spaces.services.documents import put_in_force
    from apps.spaces.services.keys import issue_key
    from apps.spaces.services.sources import SourceFields, create_source
    from tests.support.world import Api

    space = set_up()
    put_in_force(space, "policy", parse("policy", RECALL_POLICY), uuid4())

    def new_source(**fields):
        return create_source(space, SourceFields(uuid4().hex, "customer_agent", **fields), actor=operator())

    reader, outsider = (
        Api(issue_key(source, actor=operator()).secret)
        for source in (new_source(purposes=["support"]), new_source())
    )
    asked = {"subject": add_customer(new_source()), "conversation_id": "now"}
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE")
    assert reader.post("/v1/history/timeline", asked).json()["items"]
    etag = reader.post("/v1/context", asked).json()["etag"]
    reads = {
        "Context, with no rule for the source": (outsider, "/v1/context", {}),
        "Context, with its receipt": (reader, "/v1/context", {}),
        "Context, not modified": (reader, "/v1/context", {"known_etag": etag}),
        "Search": (reader, "/v1/history/search", {"query": "trocar tamanho"}),
        "Timeline": (reader, "/v1/history/timeline", {}),
    }
    walls, cpus = ({name: [] for name in reads} for _ in range(2))
    for _ in range(ROUNDS):
        for name, (key, path, members) in reads.items():
            wall, cpu = time.perf_counter(), time.process_time()
            response = key.post(path, asked | members)
            walls[name].append((time.perf_counter() - wall) * 1000)
            cpus[name].append((time.process_time() - cpu) * 1000)
            assert response.status_code == 200, response.text
    print(f"| {EVENTS} events, {space.turns.count():,} turns | Median ms | 99th percentile | Python's CPU |")
    print("|---|---|---|---|")
    for name, taken in walls.items():
        print(
            f"| {name} | {median(taken):.1f} | {quantiles(taken, n=100)[-1]:.1f} | {median(cpus[name]):.1f} |"
        )


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main()

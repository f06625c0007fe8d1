"""Fills an installation's sandbox with a varied week of turns, through the storage half of intake.

Run with that installation's environment: python -m tests.benchmark.population FIRST LAST
"""

import os
import random
import sys
from datetime import UTC, datetime, timedelta

import django
import time_machine

from tests.support.records import blob

BATCH = 2000
BLOBS = {"b:1": blob({"order": "1042"}, "hash_only"), "b:2": blob({"status": "shipped"}, "hash_only")}
CONTENTS = {"b:1": {"order": "1042"}, "b:2": {"status": "shipped"}}


def record(number, chance, now):
    """Skewed as real traffic is: one busy agent, a rare one, and a retired one whose turns are all old."""
    old = now < datetime.now(UTC) - timedelta(days=5)
    agent = chance.choices(["sales", "billing", "returns", "rare", "retired"], [60, 30, 9, 0.01, 20 * old])[0]
    return {
        "turn_id": f"turn-{number:08}",
        "conversation_id": f"conversation-{number // 8}",
        "agent": {"name": agent},
        "started_at": now - timedelta(seconds=chance.random() * 60),
        "latency_ms": chance.randrange(200, 9000),
        "content_mode": chance.choices(["stored", "hash_only"], [9, 1])[0],
        "flags": chance.choices([[], ["error"], ["handoff"], ["guard_acted"]], [96, 3, 1, 0.01])[0],
        "build": {
            "pins": {"model": "model-1" if number % 5 else "model-2", "prompts": {"core": f"v{now.day // 3}"}}
        },
        "calls": [
            {"call_id": "m1", "kind": "model", "name": "model-1", "tokens": {"in": 1800, "out": 90}},
            {"call_id": "k1", "kind": "tool", "name": "find_order", "args": "b:1", "result_model": "b:2"},
        ],
        "blobs": BLOBS,
    }


def populate(first, last):
    from apps.core import wire
    from apps.spaces.models import Source
    from apps.turns.frames import Frame
    from apps.turns.intake import prepare, store
    from apps.turns.record import TurnRecord

    source = Source.objects.select_related("space").order_by("created_at").first()
    chance, today = random.Random(first), datetime.now(UTC)
    for start in range(first, last, BATCH):
        arrival = today - timedelta(days=6 * (last - start) / (last - first))
        records = [
            wire.convert(record(n, chance, arrival), TurnRecord)
            for n in range(start, min(start + BATCH, last))
        ]
        prepared = [
            prepare(source, Frame(one), CONTENTS if one.content_mode == "stored" else {}) for one in records
        ]
        with time_machine.travel(arrival):
            store(source.space, prepared)


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    populate(*map(int, sys.argv[1:]))

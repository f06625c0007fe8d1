"""Fills an installation's sandbox with a varied week of turns, through the storage half of intake."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import time_machine

from tests.support.records import blob, message

BATCH = 2000
BLOBS = {"b:1": blob({"order": "1042"}, "hash_only"), "b:2": blob({"status": "shipped"}, "hash_only")}
CONTENTS = {"b:1": {"order": "1042"}, "b:2": {"status": "shipped"}}


def record(number, chance, now, span=timedelta(minutes=1)):
    """Skewed as real traffic is: one busy agent, a rare one, and a retired one whose turns are all old."""
    old = now < datetime.now(UTC) - timedelta(days=5)
    agent = chance.choices(["sales", "billing", "returns", "rare", "retired"], [60, 30, 9, 0.01, 20 * old])[0]
    return {
        "turn_id": f"turn-{number:08}",
        "conversation_id": f"conversation-{number // 8}",
        "agent": {"name": agent},
        "started_at": now - span * chance.random(),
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


def send(records, arrival, *, messages_every):
    """Stores these turns, and a question and an answer for each turn of one conversation in `messages_every`."""
    from apps.conversations.intake import take_batch
    from apps.core import wire
    from apps.spaces.models import Key
    from apps.turns.ingest.intake import prepare, store
    from apps.turns.records.frames import Frame
    from apps.turns.records.record import TurnRecord

    key = Key.objects.select_related("source__space").earliest("created_at")
    messages = []
    for one in records:
        if (number := int(one["conversation_id"].rpartition("-")[2])) % messages_every == 0:
            where = {"conversation_id": one["conversation_id"]}
            where["handles"] = [{"type": "phone_e164", "value": f"+55119{number:08}"}]
            question = message(occurred_at=one["started_at"], **where)
            answer = message("It left today.", role="ai_agent", occurred_at=arrival, **where)
            one["output"] = {"event_keys": [answer["idempotency_key"]]}
            messages += [question, answer]
    prepared = [
        prepare(key.source, Frame(one), CONTENTS if one.content_mode == "stored" else {})
        for one in wire.convert(records, list[TurnRecord])
    ]
    with time_machine.travel(arrival):
        store(key.source.space, prepared)
        for start in range(0, len(messages), 500):
            assert not take_batch(key, msgspec.json.encode({"items": messages[start : start + 500]})).errors


def populate(first, last):
    chance, today = random.Random(first), datetime.now(UTC)
    span = timedelta(days=6 * BATCH / max(last - first, BATCH))  # So that traffic has no gaps.
    for start in range(first, last, BATCH):
        arrival = today - timedelta(days=6 * (last - start) / (last - first))
        numbers = range(start, min(start + BATCH, last))
        send([record(number, chance, arrival, span) for number in numbers], arrival, messages_every=25)


def multiply(copies):
    """Copies the short tier's turns inside PostgreSQL, which is ten times quicker than sending more.

    The copies have the size of real rows, but their bodies do not decrypt. They are dated before every other
    turn of the week, so that the pages that are timed never open one.
    """
    from django.db import connection, transaction

    from apps.turns.models import Turn

    real = "turn_id LIKE 'turn-%%' AND kept_at IS NULL AND cohort_id IN (SELECT id FROM turns_cohort WHERE agent <> 'rare')"
    key = "md5(conversation_id::text || %(copy)s)::uuid"
    moment = "now() - interval '160 hours' + (id + %(shift)s) * interval '1 millisecond'"
    changed = {"id": "id + %(shift)s", "turn_id": "'copy-' || id + %(shift)s", "conversation_id": key}
    changed |= {"started_at": moment, "arrived_at": moment}
    columns = [field.column for field in Turn._meta.concrete_fields]
    statements = [
        f"INSERT INTO conversations_conversation (id, kind, space_id) SELECT DISTINCT {key}, 'conversation', space_id "
        f"FROM turns_turn WHERE {real}",
        f"INSERT INTO turns_turn ({', '.join(columns)}) "
        f"SELECT {', '.join(changed.get(name, name) for name in columns)} FROM turns_turn WHERE {real} ORDER BY id",
        "INSERT INTO turns_turnbody (turn_id, frame, contents) SELECT turn_id + %(shift)s, frame, contents "
        f"FROM turns_turnbody WHERE turn_id IN (SELECT id FROM turns_turn WHERE {real})",
    ]
    last = Turn.objects.latest("id").id
    with connection.cursor() as cursor:
        for copy in range(1, copies + 1):
            with transaction.atomic():
                # This skips the checks of foreign keys.
                cursor.execute("SET LOCAL session_replication_role = replica")
                for statement in statements:
                    cursor.execute(statement, {"copy": str(copy), "shift": copy * last})
        cursor.execute("SELECT setval(pg_get_serial_sequence('turns_turn', 'id'), max(id)) FROM turns_turn")

"""Adds to `population`'s turns what features work on: messages, handles, receipts, holds and sealed days."""

from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import time_machine

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.audit.services import Act, write_receipts
from apps.conversations.intake import prepare_item, store_items
from apps.conversations.items import BatchItem
from apps.conversations.selectors import conversation_key
from apps.core import wire
from apps.core.chunks import in_chunks
from apps.evidence.sealing import seal_all
from apps.privacy.holds import place_hold
from apps.privacy.targets import conversation_target
from apps.turns.ingest.intake import store
from apps.turns.ingest.preparation import prepare
from apps.turns.ingest.redaction import redact
from apps.turns.records.record import TurnRecord
from apps.turns.storage.keeping import promote
from tests.benchmark.workload import make_turns
from tests.support.records import message

SHORT, LONG = 8, 2000
HOLDS = 100


def phone(customer):
    return {"type": "phone_e164", "value": f"+55119{60_000_000 + customer}"}


def email(customer):
    return {"type": "email", "value": f"customer{customer}@example.com"}


def send_turns(source, records):
    store(source.space, [prepare(source, *redact(wire.convert(one, TurnRecord))) for one in records])


def send_messages(source, items):
    for chunk in in_chunks(items):
        now = datetime.now(UTC)
        incoming = [prepare_item(source.space, wire.convert(item, BatchItem), now) for item in chunk]
        store_items(source, incoming, keep_text=True)


def converse(source, name, turns, *, handle=None, as_task=False):
    """Usual turns `name-0` onwards, each after a message. A task has them in conversations of eight."""
    records, items = list(make_turns(turns, seed=name)), []
    for number, record in enumerate(records):
        ids = {"conversation_id": name}
        if as_task:
            ids = {"conversation_id": f"{name}-{number // SHORT}", "task_id": name}
        record |= ids | {"turn_id": f"{name}-{number}"}
        handles = [handle or {"type": "app_user_id", "value": name}]
        items.append(message(handles=handles, occurred_at=record["started_at"], **ids))
    send_turns(source, records)
    send_messages(source, items)


def add_customers(space):
    """Once. It is all dated yesterday and sealed, so that case files carry inclusion proofs."""
    if space.turns.filter(turn_id="many-0").exists():
        return
    source, conversations = (
        space.sources.earliest("created_at"),
        space.turns.filter(turn_id__startswith="turn-").count() // SHORT,
    )
    with time_machine.travel(datetime.now(UTC).replace(hour=12) - timedelta(days=1)):
        send_messages(
            source,
            (
                message(
                    conversation_id=f"conversation-{n}", handles=[phone(n // 3), email(n // 3)], role=role
                )
                for n in range(conversations)
                for role in ("customer", "ai_agent") * 2
            ),
        )
        for n in range(HOLDS):
            held = conversation_target(space, f"conversation-{conversations - 2 - n}")
            place_hold(space, held, reason="Benchmark", actor=operator())
        for name, turns in (("few", SHORT), ("many", LONG)):
            converse(source, name, turns, handle=phone(10**7 + turns))
            promote(space, conversation_key=conversation_key(space, name), reason="review", actor=operator())
        add_reads(space, conversations * 2)
    seal_all()


def add_reads(space, count):
    """Receipts as browsing leaves them: a list of 50 turns, then nine single turns."""

    def read(number):
        turn_ids = [f"turn-{number + offset:08}" for offset in range(1 if number % 10 else 50)]
        act = partial(Act, item_ids=turn_ids, kind=Receipt.Kind.QUALITY)
        if len(turn_ids) > 1:
            return act("turns.searched", "turns")
        key = conversation_key(space, f"conversation-{number // SHORT}")
        return act("turn.read", f"turn:{turn_ids[0]}", conversation_key=key)

    for acts in in_chunks(map(read, range(count))):
        write_receipts(space.id, acts, actor=operator())


def fresh_name():
    """For what a run erases or promotes, so that the next run finds the same amount of work."""
    return uuid4().hex[:12]

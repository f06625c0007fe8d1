"""Alters each column of each evidence table in turn. The check reports it, or else nothing shows it."""

import io
import json
import re
import zipfile
from datetime import date, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from msgspec.structs import replace

from apps.audit.actors import operator
from apps.audit.models import Chain, Receipt, ReceiptNote
from apps.audit.services import write_receipt
from apps.conversations.models import Message, MessageEntry
from apps.conversations.selectors import conversation_key
from apps.evidence.models import Seal, SealLeaves
from apps.replay.scenarios import renew
from apps.search.indexing import update_all
from apps.turns.models import Cohort, IndexEntry, Turn, TurnBody
from apps.turns.storage.cohorts import cohort_of
from apps.turns.storage.keeping import promote
from tests.support.evidence import breaks_in, case_file, failures_of
from tests.support.records import message, turn
from tests.support.tampering import guards_off

SHOWN_NOWHERE = {
    "Receipt.id",
    "Cohort.first_day",
    # These two are read only when the cohort is a summary.
    "IndexEntry.own_agent",
    "IndexEntry.own_build_hash",
    "Seal.id",
    "SealLeaves.id",
    "SealLeaves.position",
    "Message.mentions_card",
    "Message.number",
}


def another(value):
    match value:
        case bool():
            return not value
        case int():
            return value + 1000
        case UUID():
            return uuid4()
        case date():
            return value - timedelta(days=3)
        case str():
            return value[:-1] + "x"
        case bytes() | memoryview():
            return bytes(value)[:-1] + bytes([value[-1] ^ 1])
        case list():
            return {}
        case dict():
            return []
    raise AssertionError(f"Give the sample row a value here, not {value!r}.")


def sample_rows(world, history):
    """One row of each table, with no column empty, on a day that is sealed."""
    space, task = world.space, {"task_id": "task-1"}
    world.agent.send_events(message(**task))
    sub_agent = {"name": "support", "parent_turn_id": "p"}
    world.agent.send(turn(turn_id="a", flags=["error"], cost={"usd": 0.5}, agent=sub_agent, **task))
    update_all(least=1)
    renew([Turn.objects.get().id])
    promote(space, turn_ids=["a"], reason="complaint", actor=operator())
    key = conversation_key(space, "conversation-1")
    receipt = write_receipt(
        space.id, "test.act", actor=operator(), target="test", note="Why", conversation_key=key
    )
    receipt = Receipt.objects.get(receipt_id=receipt.receipt_id)
    day = history.end_day()
    return [
        Chain.objects.get(id=space.id),
        receipt,
        ReceiptNote.objects.get(receipt_id=receipt.receipt_id),
        Seal.objects.get(chain_id=space.id, day=day),
        *SealLeaves.objects.all(),
        *(model.objects.get() for model in (Turn, TurnBody, IndexEntry, Cohort, Message, MessageEntry)),
    ]


def alterations(rows):
    """Yields each column's name while that column alone is altered."""
    with guards_off():
        for row in rows:
            model = type(row)
            for field in model._meta.concrete_fields:
                with transaction.atomic():
                    model.objects.filter(pk=row.pk).update(
                        **{field.attname: another(getattr(row, field.attname))}
                    )
                    yield f"{model.__name__}.{field.attname}"
                    transaction.set_rollback(True)


def test_each_altered_column_is_reported_or_shown_nowhere(world, history):
    rows, space = sample_rows(world, history), world.space
    pages, day = world.pages(world.person("security")), IndexEntry.objects.get().day
    paths = [f"conversations/{Turn.objects.get().conversation_id}/", "turns/a/", f"audit/seals/{day}/"]

    def shown():
        with transaction.atomic():
            case = json.loads(zipfile.ZipFile(io.BytesIO(case_file(world))).read("case.json"))
            texts = [pages.get(f"/s/{space.slug}/{path}").text for path in paths]
            transaction.set_rollback(True)
        without_tokens = [re.sub(r"\b[A-Za-z0-9]{64}\b(?=\W*[\">])", "", text) for text in texts]
        return without_tokens, case["turns"], case["messages"], case["seals"]

    assert breaks_in(space.id) == set()
    before, unreported = shown(), set()
    for column in alterations(rows):
        if not breaks_in(space.id):
            unreported.add(column)
            assert shown() == before, column
    assert unreported == SHOWN_NOWHERE


def test_altered_date_or_cohort_never_goes_into_a_case_file_that_verifies(world, history):
    sample_rows(world, history)
    assert failures_of(case_file(world)) == []
    for model, column in [
        (Turn, "started_at"),
        (Turn, "arrived_at"),
        (Cohort, "flag_set"),
        (Message, "occurred_at"),
    ]:
        with transaction.atomic():
            model.objects.update(**{column: another(getattr(model.objects.get(), column))})
            assert any("found it damaged" in line for line in failures_of(case_file(world))), column
            transaction.set_rollback(True)


def test_sub_turn_in_a_cohort_of_an_earlier_release_still_verifies(world, history, monkeypatch):
    def as_top_level(source, record):
        return cohort_of(source, replace(record, agent=replace(record.agent, parent_turn_id=None)))

    monkeypatch.setattr("apps.turns.ingest.preparation.cohort_of", as_top_level)
    world.agent.send(turn(flags=["error"], agent={"name": "support", "parent_turn_id": "p"}))
    history.end_day()
    assert not Turn.objects.exclude(kept_at=None).get().cohort.is_sub_turn
    assert not breaks_in(world.space.id)

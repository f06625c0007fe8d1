"""Compares stored turns and messages with the digests that their index entries froze."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

import msgspec

from apps.audit.models import Receipt
from apps.conversations import storage as messages
from apps.conversations.models import Message, MessageEntry
from apps.conversations.selectors import anchor_of
from apps.core.crypto.canonical import digest, raw_digest
from apps.core.crypto.vault import Unreadable
from apps.core.days import day_of
from apps.evidence.formats import record_history, values_match
from apps.evidence.parts import TURNS, Part
from apps.evidence.verification.receipts import intact
from apps.spaces.models import Source, Space
from apps.turns.ingest.preparation import Prepared, record_columns
from apps.turns.models import Cohort, IndexEntry, Turn
from apps.turns.records import frames
from apps.turns.storage import index, macs
from apps.turns.storage.cohorts import cohort_of
from apps.turns.storage.variety import OTHER_AGENTS, summary_of

REWRITTEN = "rewritten"
# A rewrite from longer than this before the turn was kept was of an earlier turn with the same id.
CLOCK_SKEW = timedelta(minutes=5)
# The record gives these their first values only, or gives them by a route that is checked apart.
_NOT_FROM_THE_RECORD = ("cohort_id", "task_id", "awaits_second_pass")

# By target, the receipts of its rewrites, in order.
Rewrites = dict[str, list[Receipt]]


def judge(chain_id: UUID, part: Part, entries: Sequence[Any]) -> dict[Any, str]:
    """Returns, by the entry's key, the reason for each break, or `REWRITTEN`. An untouched one is left out."""
    verdicts = _judge_once(chain_id, part, entries)
    # A sweep or a rewrite may have committed between two reads, so a break must show twice.
    suspects = [key for key, verdict in verdicts.items() if verdict != REWRITTEN]
    again = _judge_once(chain_id, part, list(part.model.objects.filter(pk__in=suspects)))
    return {key: verdict for key, verdict in verdicts.items() if verdict == REWRITTEN} | again


def _judge_once(chain_id: UUID, part: Part, entries: Sequence[Any]) -> dict[Any, str]:
    verdicts = dict.fromkeys((entry.pk for entry in entries), "record_missing")
    if entries and (space := Space.objects.filter(id=chain_id).first()):
        judge_rows = _judge_turns if part is TURNS else _judge_messages
        verdicts.update(judge_rows(space, entries, _rewrites_of(chain_id, part, entries)))
    return {key: verdict for key, verdict in verdicts.items() if verdict}


def _rewrites_of(chain_id: UUID, part: Part, entries: Sequence[Any]) -> Rewrites:
    chain = Receipt.objects.filter(chain_id=chain_id)
    # The query filters by target alone, so that the database picks that index.
    about = chain.filter(target__in=[f"{part.noun}:{part.id_of(entry)}" for entry in entries])
    seqs = [seq for seq, action in about.values_list("seq", "action") if action == f"{part.noun}.rewritten"]
    rewrites: Rewrites = defaultdict(list)
    for receipt in intact(chain.filter(seq__in=seqs)):
        rewrites[receipt.target].append(receipt)
    return rewrites


def _record_verdict(entry: IndexEntry | MessageEntry, found: bytes, rewrites: Sequence[Receipt]) -> str:
    history = record_history(entry.record_digest.hex(), [receipt.detail for receipt in rewrites])
    if found.hex() != history[-1]:
        return "record_mismatch"
    return REWRITTEN if len(history) > 1 else ""


def _judge_messages(
    space: Space, entries: Sequence[MessageEntry], rewrites: Rewrites
) -> Iterator[tuple[Any, str]]:
    by_id = {entry.message_id: entry for entry in entries}
    for message in Message.objects.filter(id__in=by_id).iterator(chunk_size=50):
        yield message.id, _message_verdict(space, by_id[message.id], message, rewrites)


def _message_verdict(space: Space, entry: MessageEntry, message: Message, rewrites: Rewrites) -> str:
    if messages.index_digest(message) != entry.digest:
        return "index_row_altered"
    try:
        return _record_verdict(
            entry, messages.record_digest(space, message), rewrites[f"message:{message.id}"]
        )
    except Unreadable:
        return "record_unreadable"


def _judge_turns(
    space: Space, entries: Sequence[IndexEntry], rewrites: Rewrites
) -> Iterator[tuple[Any, str]]:
    cohorts, by_row = Cohort.objects.in_bulk({entry.cohort_id for entry in entries}), {}
    for entry in entries:
        if _gives_its_digest(entry, cohorts.get(entry.cohort_id)):
            by_row[entry.row_id] = entry
        else:
            yield entry.row_id, "index_row_altered"

    turns = Turn.objects.filter(id__in=by_row, space=space, body__isnull=False).select_related("body")
    for turn in turns.iterator(chunk_size=20):
        entry = by_row[turn.id]
        if turn.cohort_id not in cohorts:
            cohorts |= Cohort.objects.in_bulk([turn.cohort_id])
        own = [made for made in rewrites[f"turn:{entry.turn_id}"] if made.at >= entry.kept_at - CLOCK_SKEW]
        yield turn.id, _turn_verdict(space, entry, turn, cohorts, own)


def _gives_its_digest(entry: IndexEntry, cohort: Cohort | None) -> bool:
    if not cohort or entry.day != day_of(entry.kept_at):
        return False
    fields = index.hashed_fields(
        cohort.with_facts(entry.own_facts), entry.turn_id, entry.started_at, entry.kept_at
    )
    return raw_digest(fields) == entry.digest


def _turn_verdict(
    space: Space, entry: IndexEntry, turn: Turn, cohorts: dict[int, Cohort], rewrites: Sequence[Receipt]
) -> str:
    try:
        record_json = frames.open_record_json(space.vault, entry.turn_id, turn.body.frame)
        values = frames.open_contents(space.vault, entry.turn_id, turn.body.contents)
    except Unreadable:
        return "record_unreadable"
    verdict = _record_verdict(entry, frames.record_digest(record_json), rewrites)
    if verdict == "record_mismatch":
        return verdict
    digests = {key: digest(msgspec.json.decode(value)) for key, value in values.items()}
    if not values_match(json.loads(record_json), digests):
        return "values_mismatch"

    # Pages show the row and its cohort, so both are worked out again from the record, as intake did.
    record = frames.read_record(record_json)
    anchor = anchor_of(space, record.conversation_id, record.task_id)
    assert anchor
    source = Source(id=cohorts[entry.cohort_id].source_id, space=space)
    expected = Prepared(record, anchor, cohort_of(source, record), frames.EncryptedBody(b"", None))
    cohort = cohorts.get(turn.cohort_id)
    if turn.own_build:
        shares_a_name = cohort and cohort.agent == OTHER_AGENTS
        expected.put_in(summary_of(expected.cohort, OTHER_AGENTS if shares_a_name else record.agent.name))
    if not _row_matches(space, entry, turn, expected):
        return "turn_row_altered"
    return verdict if _cohort_matches(cohort, expected) else "cohort_altered"


def _row_matches(space: Space, entry: IndexEntry, turn: Turn, expected: Prepared) -> bool:
    """The MAC shows a change since the turn was kept. The record also shows one from before that."""
    row = {field.attname: getattr(turn, field.attname) for field in Turn._meta.concrete_fields}
    columns = record_columns(space, expected) | {"turn_id": entry.turn_id, "kept_at": entry.kept_at}
    # A column is empty on the turns that were stored before it was added.
    compared = (name for name in columns if name not in _NOT_FROM_THE_RECORD and row[name] != "")
    # A rewrite that would take a turn out of a hold's reach lawfully leaves another key as its task.
    has_its_task = turn.task_id is not None or not expected.anchor.task_key
    return macs.is_authentic(row) and has_its_task and all(row[name] == columns[name] for name in compared)


def _cohort_matches(cohort: Cohort | None, expected: Prepared) -> bool:
    facts = (expected.summary or expected.cohort)._asdict()
    if cohort and cohort.id != facts["id"]:
        # Before 0.3.0, sub-turns shared the cohorts of top-level turns.
        del facts["is_sub_turn"]
    return bool(cohort) and all(getattr(cohort, name) == facts[name] for name in facts if name != "id")

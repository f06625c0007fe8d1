"""Takes a batch of turn records, and commits it before the caller answers.

The work on each record happens before the transaction, which runs the same few statements for any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.audit.actors import system
from apps.audit.services import chain_of
from apps.conversations.models import Conversation, Message
from apps.conversations.selectors import marked_conversations
from apps.conversations.storage import delete_messages
from apps.core import wire
from apps.core.db import bulk
from apps.core.db.locks import lock_content
from apps.core.db.round_trips import atomic_in_few_round_trips
from apps.core.errors import ItemError, Problem
from apps.spaces.models import Source, Space
from apps.spaces.services.sources import count_refusals
from apps.turns.ingest.admission import admit, announce_flagged, erased_before
from apps.turns.ingest.enrichment import inheriting_details
from apps.turns.ingest.parents import ensure_parents, limit_cohorts
from apps.turns.ingest.preparation import Prepared, prepare, record_columns
from apps.turns.ingest.recalled import leave_out_removed
from apps.turns.ingest.redaction import redact
from apps.turns.ingest.revising import lock_turns, revise_turns
from apps.turns.models import IndexEntry, Turn, TurnBody, UngroupedTurn
from apps.turns.records.frames import open_record_json
from apps.turns.records.validation import checked_record
from apps.turns.storage import index, macs, totals
from apps.turns.storage.rewriting import Rewrite

MAX_TURNS = 50


class TurnsResult(msgspec.Struct):
    accepted: int = 0
    duplicates: int = 0
    errors: list[ItemError] = []


@dataclass
class Outcome:
    """What became of a batch's records, each turn id counted once."""

    stored: list[Prepared]
    # They arrived late, and belong to what an erasure has already removed.
    discarded: list[Prepared]
    already_there: list[Prepared]


def take_turns(source: Source, body: bytes) -> TurnsResult:
    return store_batch(source, *read_batch(source, body))


def store_batch(source: Source, prepared: Sequence[Prepared], errors: list[ItemError]) -> TurnsResult:
    accepted = store(source.space, prepared)
    count_refusals(source, (error.code for error in errors))
    return TurnsResult(accepted, len(prepared) - accepted, errors)


def read_batch(source: Source, body: bytes) -> tuple[list[Prepared], list[ItemError]]:
    now = timezone.now()
    prepared, errors = [], []
    for position, raw in enumerate(wire.split_batch(body, "turns", MAX_TURNS)):
        try:
            prepared.append(prepare(source, *redact(checked_record(source, raw, now))))
        except Problem as problem:
            errors.append(ItemError(position, problem.code, problem.detail))
    return prepared, errors


def store(space: Space, prepared: Sequence[Prepared]) -> int:
    """Returns how many were accepted. The rest were already there."""
    outcome = store_or_replace(space, prepared)
    return len(outcome.stored) + len(outcome.discarded)


def store_or_replace(space: Space, prepared: Sequence[Prepared]) -> Outcome:
    outcome = store_new(space, prepared)
    replaced = _replace_lesser(space, outcome.already_there)
    return Outcome(
        outcome.stored + [turn for turn in outcome.already_there if turn.record.turn_id in replaced],
        outcome.discarded,
        [turn for turn in outcome.already_there if turn.record.turn_id not in replaced],
    )


def store_new(space: Space, prepared: Sequence[Prepared]) -> Outcome:
    outcome = Outcome([], [], [])
    if not prepared:
        return outcome
    first = dict(sorted({turn.record.turn_id: turn for turn in reversed(prepared)}.items()))
    with atomic_in_few_round_trips(savepoint=False):
        lock_content(space.id, shared=True)
        marked = marked_conversations(turn.anchor for turn in prepared)
        now = timezone.now()  # After that query, which is when the lock is really held.
        wanted: list[Prepared] = []
        resent = erased_before(space, first.values(), marked)
        for turn_id, turn in first.items():
            is_wanted = turn_id not in resent and admit(space, turn, marked, now)
            (wanted if is_wanted else outcome.discarded).append(turn)
        leave_out_removed(space, wanted)
        any_kept = any(turn.kept_reason for turn in wanted)
        kept_at = chain_of(space.id).on_open_day(now) if any_kept else now

        limit_cohorts(wanted)
        rows = [_turn_row(space, turn, now, kept_at) for turn in wanted]
        row_ids = dict(bulk.insert_new(Turn, rows, returning=["turn_id", "id"]))
        _store_rest(space, {row_id: first[turn_id] for turn_id, row_id in row_ids.items()}, kept_at)
    for turn in wanted:
        (outcome.stored if turn.record.turn_id in row_ids else outcome.already_there).append(turn)
    return outcome


def _replace_lesser(space: Space, repeats: Sequence[Prepared]) -> set[str]:
    """A gold record takes the place of the bronze or silver turn that its own source made."""
    gold = {turn.record.turn_id: turn for turn in repeats if turn.record.fidelity == "gold"}
    if not gold:
        return set()
    lesser = space.turns.filter(turn_id__in=gold).exclude(cohort__fidelity="gold")
    if not (turn_ids := list(lesser.values_list("turn_id", flat=True))):
        return set()
    sources = space.sources.in_bulk({turn.cohort.source_id for turn in gold.values()})
    with transaction.atomic():
        rewrites = [
            Rewrite(turn, inheriting_details(sources[turn.cohort.source_id], gold[turn.turn_id], turn))
            for turn in lock_turns(space, turn_ids)
            if turn.cohort.fidelity != "gold" and turn.cohort.source_id == gold[turn.turn_id].cohort.source_id
        ]
        revise_turns(space, rewrites, cause="sdk_record", actor=system("intake"))
        _delete_stranded_messages(space, rewrites)
    return {rewrite.turn.turn_id for rewrite in rewrites}


def _delete_stranded_messages(space: Space, rewrites: Sequence[Rewrite]) -> None:
    """Deletes the messages made from spans that named no conversation.

    The SDK sends the same messages under the right conversation, and erasing that would miss these copies.
    """
    left = [
        one.turn.conversation_id for one in rewrites if one.turn.conversation_id not in one.new.anchor.keys
    ]
    tasks = Conversation.objects.filter(id__in=left, kind=Conversation.Kind.TASK, held=False)
    sources = {one.turn.cohort.source_id for one in rewrites}
    stranded = Message.objects.filter(conversation__in=tasks, source_id__in=sources)
    delete_messages(space, stranded, cause="sdk_record", actor=system("intake"))


def _turn_row(space: Space, turn: Prepared, now: datetime, kept_at: datetime) -> bulk.Row:
    row = record_columns(space, turn) | {
        "space_id": space.id,
        "turn_id": turn.record.turn_id,
        "arrived_at": now,
        "kept_at": kept_at if turn.kept_reason else None,
        "kept_since": kept_at if turn.kept_reason else None,
        "complaint_at": kept_at if turn.in_complaint else None,
        "kept_reason": turn.kept_reason,
    }
    return row | {"mac": macs.row_mac(row) if turn.kept_reason else None}


def _store_rest(space: Space, new: dict[int, Prepared], kept_at: datetime) -> None:
    """Stores the bodies, index entries, totals and events of the turns just inserted. `new` is by row id."""
    bodies = [
        {"turn_id": row, "frame": turn.body.frame, "contents": turn.body.contents}
        for row, turn in new.items()
    ]
    bulk.copy_in(TurnBody, bodies)
    entries = [
        index.entry_row(
            row,
            turn.cohort,
            turn.record.turn_id,
            turn.record.started_at,
            kept_at,
            open_record_json(space.vault, turn.record.turn_id, turn.body.frame),
            in_summary=bool(turn.summary),
        )
        for row, turn in new.items()
        if turn.kept_reason
    ]
    bulk.insert_new(IndexEntry, entries)
    failed = [{"turn_id": row, "space_id": space.id} for row, turn in new.items() if turn.has_failed]
    bulk.insert_new(UngroupedTurn, failed)
    ensure_parents(space, new.values())

    tally = totals.Tally()
    for turn in new.values():
        tally.add(turn.cohort.id, turn.record)
    tally.save()

    announce_flagged(space, new.values(), kept_at)

"""Takes a batch of turn records, and commits it before the caller answers.

The work on each record happens before the transaction, which runs the same few statements for any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.audit.models import Chain
from apps.conversations.models import Conversation
from apps.conversations.selectors import Anchor, anchor_of, marked_conversations
from apps.conversations.services import ensure_conversations
from apps.core import bulk, wire
from apps.core.errors import ItemError, Problem
from apps.core.locks import lock_content
from apps.spaces.models import Source, Space
from apps.spaces.services.sources import count_refusals
from apps.turns import index, totals
from apps.turns.cohorts import CohortFacts, cohort_of
from apps.turns.frames import Frame, SealedBody, seal_body
from apps.turns.models import Cohort, IndexEntry, Turn, TurnBody
from apps.turns.record import KEEPING_FLAGS, TurnRecord
from apps.turns.redaction import redact
from apps.turns.retention import in_sample
from apps.turns.validation import check_record
from apps.webhooks import feed

MAX_TURNS = 50


class TurnsResult(msgspec.Struct):
    accepted: int = 0
    duplicates: int = 0
    errors: list[ItemError] = []


@dataclass(slots=True)
class Prepared:
    """A record that is checked, masked and encrypted."""

    record: TurnRecord
    anchor: Anchor
    cohort: CohortFacts
    body: SealedBody
    kept_reason: str = ""


def take_turns(source: Source, body: bytes) -> TurnsResult:
    allowed = source.content_mode
    prepared, errors = [], []
    for position, raw in enumerate(wire.split_batch(body, "turns", MAX_TURNS)):
        try:
            record = wire.decode(raw, TurnRecord)
            check_record(record, allowed)
            prepared.append(prepare(source, *redact(record)))
        except Problem as problem:
            errors.append(ItemError(position, problem.code, problem.detail))
    with transaction.atomic():
        accepted = store(source.space, prepared)
        count_refusals(source, (error.code for error in errors))
    return TurnsResult(accepted, len(prepared) - accepted, errors)


def prepare(source: Source, frame: Frame, contents: dict[str, Any]) -> Prepared:
    record = frame.record
    flags = set(record.flags)
    if any(call.failed for call in record.calls):
        flags.add("error")
    if record.completeness == "incomplete":
        flags.add("incomplete")
    record.flags = sorted(flags)
    anchor = anchor_of(source.space, record.conversation_id, record.task_id)
    assert anchor
    return Prepared(record, anchor, cohort_of(source, record), seal_body(source.space.vault, frame, contents))


@transaction.atomic(savepoint=False)
def store(space: Space, prepared: Sequence[Prepared]) -> int:
    """Returns how many were accepted. The rest were already there."""
    if not prepared:
        return 0
    lock_content(space.id, shared=True)
    now = timezone.now()
    first = {turn.record.turn_id: turn for turn in reversed(prepared)}
    marked = marked_conversations(turn.anchor for turn in prepared)
    wanted = [turn for _id, turn in sorted(first.items()) if _admit(space, turn, marked, now)]
    kept_at = (
        Chain.objects.get(id=space.id).on_open_day(now) if any(turn.kept_reason for turn in wanted) else now
    )

    rows = [_turn_row(space, turn, now, kept_at) for turn in wanted]
    new = {
        row_id: first[turn_id] for row_id, turn_id in bulk.insert_new(Turn, rows, returning=["id", "turn_id"])
    }
    _store_rest(space, new, kept_at)
    return len(new) + len(first) - len(wanted)


def _admit(space: Space, turn: Prepared, marked: dict[UUID, Conversation], now: datetime) -> bool:
    """Decides the turn's tier. False for a straggler of an erased conversation."""
    conversations = [marked[key] for key in turn.anchor.keys if key in marked]
    if any(conversation.discards(turn.record.started_at, now) for conversation in conversations):
        return False
    recording = space.recording
    if not KEEPING_FLAGS.isdisjoint(turn.record.flags):
        turn.kept_reason = Turn.KeptReason.FLAG.value
    elif any(conversation.keeps_later_turns for conversation in conversations):
        turn.kept_reason = Turn.KeptReason.PROMOTION.value
    elif in_sample(turn.anchor.key, recording.sample_rate):
        turn.kept_reason = Turn.KeptReason.SAMPLE.value
    return True


def record_columns(space: Space, turn: Prepared) -> bulk.Row:
    """The columns of a `Turn` that follow from its record."""
    record = turn.record
    model_calls = [call for call in record.calls if call.kind == "model"]
    tokens = [call.tokens for call in model_calls if call.tokens]
    has_arguments = turn.body.contents is not None and any(call.args for call in record.calls)
    return {
        "cohort_id": turn.cohort.id,
        "conversation_id": turn.anchor.key,
        "task_id": turn.anchor.task_key,
        "parent_turn_id": record.agent.parent_turn_id or "",
        "started_at": record.started_at.astimezone(UTC),
        "latency_ms": totals.latency_of(record),
        "tokens_in": sum(used.input for used in tokens) if tokens else None,
        "tokens_cached": sum(used.cached for used in tokens) if tokens else None,
        "tokens_out": sum(used.output for used in tokens) if tokens else None,
        "cost_micro_usd": totals.cost_of(record),
        "tool_calls": len(record.calls) - len(model_calls),
        "model_calls": len(model_calls),
        "awaits_second_pass": space.recording.pii_model and has_arguments,
    }


def _turn_row(space: Space, turn: Prepared, now: datetime, kept_at: datetime) -> bulk.Row:
    return record_columns(space, turn) | {
        "space_id": space.id,
        "turn_id": turn.record.turn_id,
        "arrived_at": now,
        "kept_at": kept_at if turn.kept_reason else None,
        "kept_since": kept_at if turn.kept_reason else None,
        "kept_reason": turn.kept_reason,
    }


def _store_rest(space: Space, new: dict[int, Prepared], kept_at: datetime) -> None:
    """Everything that follows from turn rows that were really inserted, by row id."""
    bodies = [
        {"turn_id": row, "frame": turn.body.frame, "contents": turn.body.contents}
        for row, turn in new.items()
    ]
    bulk.copy_in(TurnBody, bodies)
    entries = [
        index.entry_row(
            row, turn.cohort, turn.record.turn_id, turn.record.started_at, kept_at, turn.body.record_json
        )
        for row, turn in new.items()
        if turn.kept_reason
    ]
    bulk.insert_new(IndexEntry, entries)
    ensure_conversations(space, (turn.anchor for turn in new.values()))
    bulk.insert_new(Cohort, [cohort._asdict() for cohort in sorted({turn.cohort for turn in new.values()})])

    tally = totals.Tally()
    for turn in new.values():
        tally.add(turn.cohort.id, turn.record)
    tally.save()

    kept_until = kept_at + timedelta(days=space.recording.kept_days)
    flagged = [
        _flagged_event(turn, kept_until) for turn in new.values() if turn.kept_reason == Turn.KeptReason.FLAG
    ]
    feed.publish(space, "turn.flagged", flagged)


def _flagged_event(turn: Prepared, kept_until: datetime) -> dict[str, Any]:
    return {
        "turn_id": turn.record.turn_id,
        # The protocol has these two, but a sender's own ids never leave in an event.
        "conversation_id": None,
        "task_id": None,
        "conversation_key": turn.anchor.key,
        "source_id": turn.cohort.source_id,
        "agent": turn.cohort.agent,
        "flags": turn.record.flags,
        "kept_until": kept_until,
        "at": turn.record.started_at,
    }

"""Whether an arriving record is stored, in which tier, and who hears of it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from msgspec.structs import replace

from apps.conversations import erased_keys
from apps.conversations.models import Conversation
from apps.conversations.selectors import is_straggler
from apps.spaces.models import Space
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Cohort, Turn
from apps.turns.records.details import read_details, write_details
from apps.turns.records.frames import encrypt_body, open_contents, open_frame
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import DETAILS, KEEPING_FLAGS
from apps.turns.storage.cohorts import CohortFacts
from apps.turns.storage.retention import in_sample
from apps.webhooks import feed


def admit(space: Space, turn: Prepared, marked: dict[UUID, Conversation], now: datetime) -> bool:
    """Decides the turn's tier. Returns False for a late part of a conversation that was erased."""
    started_at = min(turn.record.started_at, turn.record.sent_started_at or turn.record.started_at)
    if is_straggler(turn.anchor, marked, started_at, now):
        return False
    conversations = [marked[key] for key in turn.anchor.keys if key in marked]
    if DETAILS in turn.record.blobs and _may_bring_back_history(conversations, started_at):
        _leave_out_history(space, turn)
    recording = space.recording
    turn.in_complaint = any(_is_open_complaint(one, recording.kept_days, now) for one in conversations)
    if not KEEPING_FLAGS.isdisjoint(turn.record.flags):
        turn.kept_reason = Turn.KeptReason.FLAG.value
    elif any(conversation.keeps_later_turns for conversation in conversations):
        turn.kept_reason = Turn.KeptReason.PROMOTION.value
    elif turn.may_be_sampled and in_sample(turn.anchor.key, recording.sample_rate):
        turn.kept_reason = Turn.KeptReason.SAMPLE.value
    return True


def _is_open_complaint(conversation: Conversation, kept_days: int, now: datetime) -> bool:
    """Later turns join a complaint for `kept_days`, as they join any promotion, however long it then stays."""
    since = conversation.complaint_at
    return conversation.keeps_later_turns and since is not None and now - since < timedelta(days=kept_days)


def erased_before(space: Space, turns: Iterable[Prepared], marked: dict[UUID, Conversation]) -> set[str]:
    """Returns the ids of the turns that were erased and are being sent again, whatever date they now have."""
    turn_ids = {
        erased_keys.turn_key(space, turn.record.turn_id): turn.record.turn_id
        for turn in turns
        if erased_keys.was_erased(turn.anchor, marked)
    }
    return {turn_ids[key] for key in erased_keys.among(turn_ids)}


def _may_bring_back_history(conversations: list[Conversation], started_at: datetime) -> bool:
    """An agent that carries on after an erasure or a drop still has what was removed in every prompt."""
    removals = [moment for one in conversations for moment in (one.erased_at, one.edited_at) if moment]
    if any(one.held for one in conversations):
        # A hold keeps the prompts of earlier turns, and a late span must not take them away.
        return any(moment < started_at for moment in removals)
    return bool(removals)


def _leave_out_history(space: Space, turn: Prepared) -> None:
    turn_id = turn.record.turn_id
    frame = open_frame(space.vault, turn_id, turn.body.frame)
    contents = open_contents(space.vault, turn_id, turn.body.contents)
    details = read_details(contents).values()
    if prompts := sum(bool(detail.messages) for detail in details):
        write_details(frame, contents, [replace(detail, messages=[]) for detail in details])
        note_omission(frame.record, "prompts", "erased", prompts, partial=False)
        turn.record, turn.body = frame.record, encrypt_body(space.vault, frame, contents)


def announce_flagged(space: Space, turns: Iterable[Prepared], kept_at: datetime) -> None:
    kept_until = kept_at + timedelta(days=space.recording.kept_days)
    flagged = [
        flagged_event(
            turn.record.turn_id,
            turn.anchor.key,
            turn.cohort,
            turn.record.flags,
            turn.record.started_at,
            kept_until,
        )
        for turn in turns
        if turn.kept_reason == Turn.KeptReason.FLAG
    ]
    feed.publish(space, "turn.flagged", flagged)


def flagged_event(
    turn_id: str,
    conversation_key: UUID,
    cohort: Cohort | CohortFacts,
    flags: Sequence[str],
    started_at: datetime,
    kept_until: datetime,
) -> dict[str, Any]:
    return {
        "turn_id": turn_id,
        # The protocol has these two, but a sender's own ids never leave in an event.
        "conversation_id": None,
        "task_id": None,
        "conversation_key": conversation_key,
        "source_id": cohort.source_id,
        "agent": cohort.agent,
        "flags": flags,
        "kept_until": kept_until,
        "at": started_at,
    }

"""Whether an arriving record is stored, in which tier, and who hears of it."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from apps.conversations.models import Conversation
from apps.conversations.selectors import is_straggler
from apps.spaces.models import Space
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Turn
from apps.turns.records.record import KEEPING_FLAGS
from apps.turns.storage.retention import in_sample
from apps.webhooks import feed


def admit(space: Space, turn: Prepared, marked: dict[UUID, Conversation], now: datetime) -> bool:
    """Decides the turn's tier. False for a straggler of an erased conversation."""
    if is_straggler(turn.anchor, marked, turn.record.started_at, now):
        return False
    conversations = [marked[key] for key in turn.anchor.keys if key in marked]
    recording = space.recording
    if not KEEPING_FLAGS.isdisjoint(turn.record.flags):
        turn.kept_reason = Turn.KeptReason.FLAG.value
    elif any(conversation.keeps_later_turns for conversation in conversations):
        turn.kept_reason = Turn.KeptReason.PROMOTION.value
    elif turn.may_be_sampled and in_sample(turn.anchor.key, recording.sample_rate):
        turn.kept_reason = Turn.KeptReason.SAMPLE.value
    return True


def announce_flagged(space: Space, turns: Iterable[Prepared], kept_at: datetime) -> None:
    kept_until = kept_at + timedelta(days=space.recording.kept_days)
    flagged = [_flagged_event(turn, kept_until) for turn in turns if turn.kept_reason == Turn.KeptReason.FLAG]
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

"""How long turns and messages stay, from their rows' facts and the document in force."""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, held_keys
from apps.spaces.documents import SHORT_TIER, Recording
from apps.spaces.models import Space
from apps.turns.models import Turn


def in_sample(conversation_key: UUID, rate: float) -> bool:
    """A keyed hash is uniform, and the same for every turn of a conversation."""
    return conversation_key.int >> 64 < rate * 2**64


def expires_at(turn: Turn, recording: Recording) -> datetime:
    """Unless a legal hold keeps it."""
    ends = [turn.arrived_at + SHORT_TIER]
    if turn.kept_since:
        ends.append(turn.kept_since + timedelta(days=recording.kept_days))
    if turn.last_run_at:
        ends.append(turn.last_run_at + timedelta(days=recording.scenario_days))
    return max(ends)


def live_turns(space: Space) -> QuerySet[Turn]:
    """Every read starts here: an expired turn is unreadable before the sweep reaches it."""
    now = timezone.now()
    return space.turns.filter(
        Q(arrived_at__gt=now - SHORT_TIER)
        | _still_kept(space.recording, now)
        | belonging_to(held_keys(space))
    )


def expired_turns(space: Space, recording: Recording) -> list[QuerySet[Turn]]:
    """The short tier's and the kept tier's, apart so that each is read from its own index."""
    now = timezone.now()
    short = space.turns.filter(kept_since=None, arrived_at__lte=now - SHORT_TIER)
    kept = space.turns.filter(kept_since__lte=now - timedelta(days=recording.kept_days))
    return [
        tier.exclude(_still_kept(recording, now) | belonging_to(held_keys(space))) for tier in (short, kept)
    ]


def live_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    return space.messages.filter(Q(arrived_at__gt=now - SHORT_TIER) | _conversation_stays(space, now))


def expired_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    return space.messages.filter(arrived_at__lte=now - SHORT_TIER).exclude(_conversation_stays(space, now))


def _still_kept(recording: Recording, now: datetime) -> Q:
    return Q(kept_since__gt=now - timedelta(days=recording.kept_days)) | Q(
        last_run_at__gt=now - timedelta(days=recording.scenario_days)
    )


def _conversation_stays(space: Space, now: datetime) -> Q:
    recording = space.recording
    kept_turns = Turn.objects.filter(_still_kept(recording, now), conversation_id=OuterRef("conversation_id"))
    promoted = Q(conversation__promoted_at__gt=now - timedelta(days=recording.kept_days))
    return promoted | Q(Exists(kept_turns)) | belonging_to(held_keys(space))

"""How long turns and messages stay, from their rows' facts and the document in force."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.conversations.models import Alias, Message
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
    return _expired_by(space.turns.all(), space, recording, timezone.now())


def expiring_turns(space: Space, within: timedelta) -> list[QuerySet[Turn]]:
    """By tier, those that are live now and will have expired by then."""
    now, recording = timezone.now(), space.recording
    short, kept = _expired_by(space.turns.all(), space, recording, now + within)
    return [
        short.filter(arrived_at__gt=now - SHORT_TIER),
        kept.filter(kept_since__gt=now - timedelta(days=recording.kept_days)),
    ]


def expired_among(space: Space, row_ids: Sequence[int]) -> QuerySet[Turn]:
    """It leaves the space out of the query, or the database might walk an index of ages instead of these ids."""
    short, kept = _expired_by(Turn.objects.all(), space, space.recording, timezone.now())
    return (short | kept).filter(id__in=row_ids)


def _expired_by(
    turns: QuerySet[Turn], space: Space, recording: Recording, moment: datetime
) -> list[QuerySet[Turn]]:
    short = turns.filter(kept_since=None, arrived_at__lte=moment - SHORT_TIER)
    kept = turns.filter(kept_since__lte=moment - timedelta(days=recording.kept_days))
    return [
        tier.exclude(_still_kept(recording, moment) | belonging_to(held_keys(space)))
        for tier in (short, kept)
    ]


def live_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    return space.messages.filter(Q(arrived_at__gt=now - SHORT_TIER) | _conversation_stays(space, now))


def expired_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    return space.messages.filter(arrived_at__lte=now - SHORT_TIER).exclude(_conversation_stays(space, now))


def expired_messages_among(space: Space, ids: Sequence[UUID]) -> QuerySet[Message]:
    now = timezone.now()
    old = Message.objects.filter(id__in=ids, arrived_at__lte=now - SHORT_TIER)
    return old.exclude(_conversation_stays(space, now))


def _still_kept(recording: Recording, now: datetime) -> Q:
    return Q(kept_since__gt=now - timedelta(days=recording.kept_days)) | Q(
        last_run_at__gt=now - timedelta(days=recording.scenario_days)
    )


def _conversation_stays(space: Space, now: datetime) -> Q:
    recording = space.recording
    kept_turns = Turn.objects.filter(_still_kept(recording, now))
    stays = Q(conversation__promoted_at__gt=now - timedelta(days=recording.kept_days)) | belonging_to(
        held_keys(space)
    )
    for column in ("conversation_id", "task_id"):
        stays |= Q(Exists(kept_turns.filter(Q((column, OuterRef("conversation_id"))))))
    for own, other in (("conversation_id", "alias_key"), ("alias_key", "conversation_id")):
        kept_there = Exists(kept_turns.filter(conversation_id=OuterRef(other)))
        stays |= Q(Exists(Alias.objects.filter(kept_there, Q((own, OuterRef("conversation_id"))))))
    return stays

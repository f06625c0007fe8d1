"""Works out when turns and messages expire, from their rows and the recording document in force."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from apps.conversations.models import Message
from apps.conversations.selectors import is_held
from apps.core.db.conditions import condition
from apps.spaces.documents import SHORT_TIER, Policy, Recording
from apps.spaces.models import Space
from apps.turns.models import Turn

# The columns of a kept turn from which its days are counted.
CLOCKS = ("kept_since", "complaint_at", "last_run_at")
# For each queryset of `expired_turns`, the column by which its index is ordered.
AGES = ("arrived_at", "kept_since", "complaint_at")

_STILL_KEPT = """({kept_since} > {kept_cutoff} OR {complaint_at} > {complaint_cutoff}
    OR {last_run_at} > {run_cutoff}) IS TRUE"""
_KEPT_TURN = "SELECT 1 FROM turns_turn AS turn WHERE " + _STILL_KEPT.format_map(
    {name: f"turn.{name}" for name in CLOCKS}
    | {name: f"{{{name}}}" for name in ("kept_cutoff", "complaint_cutoff", "run_cutoff")}
)
# A conversation is kept if it was promoted, or if it has a kept turn under its own id or any alias.
_CONVERSATION_IS_KEPT = f"""
    (SELECT own.promoted_at > {{kept_cutoff}} OR own.complaint_at > {{complaint_cutoff}}
        FROM conversations_conversation AS own WHERE own.id = {{key}}) IS TRUE
    OR EXISTS ({_KEPT_TURN} AND turn.conversation_id = {{key}})
    OR EXISTS ({_KEPT_TURN} AND turn.task_id = {{key}})
    OR EXISTS (SELECT 1 FROM conversations_alias AS link
        WHERE link.conversation_id = {{key}} AND EXISTS ({_KEPT_TURN} AND turn.conversation_id = link.alias_key))
    OR EXISTS (SELECT 1 FROM conversations_alias AS link
        WHERE link.alias_key = {{key}} AND EXISTS ({_KEPT_TURN} AND turn.conversation_id = link.conversation_id))
"""


def in_sample(conversation_key: UUID, rate: float) -> bool:
    """Says whether a conversation is sampled. Its key is a uniform hash, so all its turns get the same
    answer.
    """
    return conversation_key.int >> 64 < rate * 2**64


def expires_at(turn: Turn, recording: Recording) -> datetime:
    """Returns when the turn expires, not counting any legal hold."""
    return expiry_of(recording, turn.arrived_at, turn.kept_since, turn.complaint_at, turn.last_run_at)


def expiry_of(
    recording: Recording,
    arrived_at: datetime,
    kept_since: datetime | None,
    complaint_at: datetime | None,
    last_run_at: datetime | None,
) -> datetime:
    ends = [arrived_at + SHORT_TIER, *promotion_ends(recording, kept_since, complaint_at)]
    if last_run_at:
        ends.append(last_run_at + timedelta(days=recording.scenario_days))
    return max(ends)


def promotion_ends(
    recording: Recording, kept_since: datetime | None, complaint_at: datetime | None
) -> list[datetime]:
    """When the days that count from these two moments end. A turn has them, and so does a conversation."""
    clocks = ((kept_since, recording.kept_days), (complaint_at, recording.days_for_complaints))
    return [since + timedelta(days=days) for since, days in clocks if since]


def live_turns(space: Space) -> QuerySet[Turn]:
    """Returns the turns that have not expired.

    Every read must start here, so that an expired turn cannot be read even before the sweep deletes it.
    """
    now = timezone.now()
    return space.turns.filter(
        Q(arrived_at__gt=now - SHORT_TIER) | _still_kept(space.recording, now) | is_held(space)
    )


def live_turn(space: Space, turn_id: str, *related: str, defer: Sequence[str] = ()) -> Turn | None:
    """Returns one unexpired turn, loaded with its cohort and any other `related` rows."""
    if not turn_id.isprintable():  # PostgreSQL refuses to compare with NUL.
        return None
    found = live_turns(space).filter(turn_id=turn_id).select_related("cohort", *related).defer(*defer)
    return next(iter(found), None)


def expired_turns(space: Space, recording: Recording) -> list[QuerySet[Turn]]:
    """Returns the expired short turns, kept turns and complaints separately, so that each uses its own index."""
    return _expired_by(space.turns.all(), space, recording, timezone.now())


def expiring_turns(space: Space, within: timedelta) -> list[QuerySet[Turn]]:
    """Returns, as `expired_turns` does, the turns that are readable now and will expire `within` this time."""
    now, recording = timezone.now(), space.recording
    short, kept, complaints = _expired_by(space.turns.all(), space, recording, now + within)
    return [
        short.filter(arrived_at__gt=now - SHORT_TIER),
        kept.filter(kept_since__gt=now - timedelta(days=recording.kept_days)),
        complaints.filter(_still_kept(recording, now)),
    ]


def expired_among(space: Space, row_ids: Sequence[int]) -> QuerySet[Turn]:
    """Returns which of these turns have expired.

    It does not filter by space, or the database might scan an index of ages instead of looking up the ids.
    """
    short, kept, complaints = _expired_by(Turn.objects.all(), space, space.recording, timezone.now())
    return (short | kept | complaints).filter(id__in=row_ids)


def _expired_by(
    turns: QuerySet[Turn], space: Space, recording: Recording, moment: datetime
) -> list[QuerySet[Turn]]:
    short = turns.filter(kept_since=None, arrived_at__lte=moment - SHORT_TIER)
    cutoffs = _cutoffs(recording, moment)
    kept = turns.filter(complaint_at=None, kept_since__lte=cutoffs["kept_cutoff"])
    complaints = turns.filter(complaint_at__lte=cutoffs["complaint_cutoff"], kept_since__isnull=False)
    return [
        part.exclude(_still_kept(recording, moment) | is_held(space)) for part in (short, kept, complaints)
    ]


def message_life(space: Space, policy: Policy | None = None) -> timedelta:
    """How long every message stays after it arrives, under these documents or else those in force."""
    return (policy or space.policy).events_stay


def live_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    return space.messages.filter(
        Q(arrived_at__gt=now - message_life(space)) | _conversation_stays(space, now)
    )


def recent_messages(space: Space) -> QuerySet[Message]:
    """The messages that stay whether or not their conversation is kept."""
    return space.messages.filter(arrived_at__gt=timezone.now() - message_life(space))


def kept_messages(space: Space) -> QuerySet[Message]:
    """The messages of conversations that are promoted, are held, or have a kept turn."""
    return space.messages.filter(_conversation_stays(space, timezone.now()))


def complaint_messages(space: Space) -> QuerySet[Message]:
    """The readable messages of conversations that were promoted as complaints, whole or in part."""
    turns = space.turns.filter(kept_since__isnull=False, complaint_at__isnull=False)
    in_part = Q(conversation_id__in=turns.values("conversation_id"))
    return live_messages(space).filter(Q(conversation__complaint_at__isnull=False) | in_part)


def expired_messages(space: Space) -> QuerySet[Message]:
    now = timezone.now()
    old = space.messages.filter(arrived_at__lte=now - message_life(space))
    return old.exclude(_conversation_stays(space, now))


def messages_expired_by(
    space: Space, recording: Recording | None = None, policy: Policy | None = None
) -> QuerySet[Message]:
    """Returns the messages that are readable now, and would have expired if these documents were in force."""
    now = timezone.now()
    old = live_messages(space).filter(arrived_at__lte=now - message_life(space, policy))
    return old.exclude(_conversation_stays(space, now, recording))


def expired_messages_among(space: Space, ids: Sequence[UUID]) -> QuerySet[Message]:
    now = timezone.now()
    old = Message.objects.filter(id__in=ids, arrived_at__lte=now - message_life(space))
    return old.exclude(_conversation_stays(space, now))


def _still_kept(recording: Recording, now: datetime) -> Q:
    columns = {name: F(name) for name in CLOCKS}
    return condition(_STILL_KEPT, **columns, **_cutoffs(recording, now))


def _conversation_stays(space: Space, now: datetime, recording: Recording | None = None) -> Q:
    return is_held(space) | conversation_is_kept(recording or space.recording, now)


def conversation_is_kept(recording: Recording, now: datetime) -> Q:
    """Matches the rows of any table whose `conversation_id` is promoted or has a kept turn."""
    return condition(_CONVERSATION_IS_KEPT, key=F("conversation_id"), **_cutoffs(recording, now))


def _cutoffs(recording: Recording, now: datetime) -> dict[str, datetime]:
    return {
        "kept_cutoff": now - timedelta(days=recording.kept_days),
        "complaint_cutoff": now - timedelta(days=recording.days_for_complaints),
        "run_cutoff": now - timedelta(days=recording.scenario_days),
    }

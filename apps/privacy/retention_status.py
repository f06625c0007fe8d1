"""Where retention stands in a space: what is due, what is held, and how far the sweep has got."""

from datetime import datetime, timedelta

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from apps.conversations.selectors import held_keys
from apps.privacy.models import Sweep
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage import retention

# Counting stops here, so that a look costs the same in a space of any size.
MOST_COUNTED = 5000
# The sweep runs every five minutes.
LATE_AFTER = timedelta(minutes=30)


class Tally(msgspec.Struct):
    count: int
    # There are more than `count`.
    more: bool = False


class LastSweep(msgspec.Struct):
    started_at: datetime
    finished_at: datetime | None
    backlog: int
    turns: int
    messages: int
    conversations: int


class RetentionStatus(msgspec.Struct):
    short_days: int
    message_days: int
    kept_days: int
    complaint_days: int
    scenario_days: int
    # Turns that have expired, which nobody can read, and that the sweep has yet to delete.
    backlog: Tally
    backlog_since: datetime | None
    due_in_a_day: Tally
    kept_due_in_a_week: Tally
    active_holds: int
    held_turns: Tally
    awaiting_second_pass: Tally
    last_sweep: LastSweep | None
    # The jobs have not swept this space lately, or something has been overdue for as long.
    late: bool


def retention_status_of(space: Space) -> RetentionStatus:
    now, recording = timezone.now(), space.recording
    overdue = retention.expired_turns(space, recording)
    oldest = [tier.order_by(column).first() for tier, column in zip(overdue, retention.AGES, strict=True)]
    since = min((retention.expires_at(turn, recording) for turn in oldest if turn), default=None)
    sweep = Sweep.objects.filter(space=space).values(*LastSweep.__struct_fields__).first()
    last_sweep = LastSweep(**sweep) if sweep else None
    signs = [since, last_sweep and (last_sweep.finished_at or last_sweep.started_at)]
    return RetentionStatus(
        short_days=SHORT_TIER.days,
        message_days=retention.message_life(space).days,
        kept_days=recording.kept_days,
        complaint_days=recording.days_for_complaints,
        scenario_days=recording.scenario_days,
        backlog=_tally(*overdue),
        backlog_since=since,
        due_in_a_day=_tally(*retention.expiring_turns(space, timedelta(days=1))),
        kept_due_in_a_week=_tally(*retention.expiring_turns(space, timedelta(days=7))[1:]),
        active_holds=space.legal_holds.filter(released_at=None).count(),
        held_turns=_tally(*_held_turns(space)),
        awaiting_second_pass=_tally(space.turns.filter(awaits_second_pass=True)),
        last_sweep=last_sweep,
        late=any(moment and now - moment > LATE_AFTER for moment in signs),
    )


def _held_turns(space: Space) -> list[QuerySet[Turn]]:
    """Apart, because PostgreSQL reads every turn to match either of two subqueries."""
    held = held_keys(space)
    by_task = Turn.objects.filter(task__isnull=False, task_id__in=held).exclude(conversation_id__in=held)
    return [Turn.objects.filter(conversation_id__in=held), by_task]


def _tally(*parts: QuerySet[Turn]) -> Tally:
    count = 0
    for part in parts:
        if count <= MOST_COUNTED:
            count += part.values("id")[: MOST_COUNTED + 1 - count].count()
    return Tally(min(count, MOST_COUNTED), count > MOST_COUNTED)

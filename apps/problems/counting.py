"""Keeps each problem's counts and trend up to date with its occurrences."""

from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Count, Exists, F, OuterRef, QuerySet
from django.utils import timezone

from apps.core.db.locks import lock, lock_content
from apps.problems.models import Occurrence, Problem
from apps.spaces.models import Space

TREND_DAYS = 14
# Counting reads every occurrence, so a large problem waits longer between counts: 100 s for a million turns.
_WAIT_FOR_A_TURN = timedelta(microseconds=100)
_COUNTED_AT_ONCE = 1000


def hour_of(moment: datetime) -> int:
    return int(moment.timestamp() // 3600)


def start_of_hour(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * 3600, UTC)


def turns_by_hour(problem: Problem) -> dict[datetime, int]:
    """The hours of the last `TREND_DAYS` in which it had a turn, oldest first."""
    first_hour = hour_of(timezone.now() - timedelta(days=TREND_DAYS))
    return {start_of_hour(hour): turns for hour, turns in problem.hours if hour >= first_hour}


def lock_problems(space: Space) -> None:
    """Take it after the content lock, and before any turn's row."""
    lock(f"problems:{space.id}")


def delete_empty(problems: QuerySet[Problem]) -> None:
    """Needs `lock_problems`."""
    problems.exclude(Exists(Occurrence.objects.filter(problem=OuterRef("id")))).delete()


@transaction.atomic
def note_deletions(space: Space) -> None:
    """Occurrences go with their turns. This deletes the problems that have none left, and has the rest counted."""
    lock_content(space.id, shared=True)
    lock_problems(space)
    delete_empty(space.problems.all())
    space.problems.update(changes=F("changes") + 1)


def count_problems() -> None:
    now = timezone.now()
    for problem in Problem.objects.filter(changes__gt=F("counted_changes")).defer("hours"):
        is_small = problem.turns < _COUNTED_AT_ONCE
        if is_small or not problem.counted_at or now - problem.counted_at >= problem.turns * _WAIT_FOR_A_TURN:
            _count(problem, now)


def _count(problem: Problem, now: datetime) -> None:
    """It takes no lock. If the occurrences change meanwhile, `changes` has grown and they are counted again."""
    occurrences = problem.occurrences.all()
    hours = dict(occurrences.values_list("hour").annotate(Count("hour")))
    first_hour = hour_of(now - timedelta(days=TREND_DAYS))
    latest = occurrences.order_by("-started_at").values_list("started_at", flat=True).first()
    Problem.objects.filter(id=problem.id, counted_changes__lt=problem.changes).update(
        turns=sum(hours.values()),
        conversations=occurrences.values("conversation_key").distinct().count(),
        hours=sorted(pair for pair in hours.items() if pair[0] >= first_hour),
        last_seen_at=latest or problem.last_seen_at,
        counted_changes=problem.changes,
        counted_at=now,
    )

"""What a space's sources have been sending lately, read from the daily totals."""

from collections import defaultdict
from datetime import date, timedelta
from uuid import UUID

from django.db.models import Min, Sum
from django.utils import timezone

from apps.core.days import day_of
from apps.spaces.models import Space
from apps.turns.models import Cohort
from apps.turns.storage.cohorts import BLOCKER_COLUMNS

WINDOW_DAYS = 7


def last_days(count: int) -> tuple[date, date]:
    """Returns the first and last of the past `count` days. The last is today."""
    today = day_of(timezone.now())
    return today - timedelta(days=count - 1), today


def turns_a_day(space: Space) -> dict[Cohort, float]:
    """Returns the mean turns a day over the last week, counted from the first day with a turn.

    Each key stands for all the cohorts that have its source and blockers, and has only those columns.
    """
    first, today = last_days(WINDOW_DAYS)
    columns = ("source_id", *BLOCKER_COLUMNS)
    groups = (
        space.cohorts.filter(daily_totals__day__range=(first, today))
        .values(*columns)
        .annotate(example=Min("id"), recent=Sum("daily_totals__turns"), since=Min("daily_totals__day"))
    )
    days = max(((today - group["since"]).days + 1 for group in groups), default=1)
    return {
        Cohort(id=group["example"], **{name: group[name] for name in columns}): float(group["recent"]) / days
        for group in groups
        if group["recent"]
    }


def by_source(traffic: dict[Cohort, float]) -> dict[UUID, float]:
    rates: dict[UUID, float] = defaultdict(float)
    for cohort, rate in traffic.items():
        rates[cohort.source_id] += rate
    return {source_id: round(rate, 1) for source_id, rate in rates.items()}

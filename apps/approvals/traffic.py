"""What a space's sources have been sending lately, read from the daily totals."""

from collections import defaultdict
from datetime import date, timedelta
from uuid import UUID

from django.db.models import Min, Sum
from django.utils import timezone

from apps.core.days import day_of
from apps.spaces.models import Space
from apps.turns.models import Cohort

WINDOW_DAYS = 7


def last_days(count: int) -> tuple[date, date]:
    """Returns the first and last of the past `count` days. The last is today."""
    today = day_of(timezone.now())
    return today - timedelta(days=count - 1), today


def turns_a_day(space: Space) -> dict[Cohort, float]:
    """Returns each cohort's mean turns a day over the last week, counted from the first day with a turn."""
    first, today = last_days(WINDOW_DAYS)
    cohorts = (
        space.cohorts.filter(daily_totals__day__range=(first, today))
        .defer("build")
        .annotate(recent=Sum("daily_totals__turns"), since=Min("daily_totals__day"))
    )
    days = max(((today - cohort.since).days + 1 for cohort in cohorts), default=1)
    return {cohort: float(cohort.recent) / days for cohort in cohorts if cohort.recent}


def by_source(traffic: dict[Cohort, float]) -> dict[UUID, float]:
    rates: dict[UUID, float] = defaultdict(float)
    for cohort, rate in traffic.items():
        rates[cohort.source_id] += rate
    return {source_id: round(rate, 1) for source_id, rate in rates.items()}

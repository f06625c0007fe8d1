"""Stretches of time, in the terms that rows of totals are stored in: a UTC day and a minute of it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from django.db.models import Q

from apps.core.days import day_of, start_of
from apps.turns.storage.totals import SLOT_MINUTES, minute_of

DAY_MINUTES = 24 * 60
SLOT = timedelta(minutes=SLOT_MINUTES)

Place = tuple[date, int]


@dataclass(frozen=True)
class Period:
    # The first and last are its start and its end. Any others divide it into steps.
    edges: Sequence[Place]
    # It is read from the five-minute totals, which only the last days have.
    is_recent: bool = False
    # If it has steps, rows are fetched this many minutes at a time. Every edge must be a multiple of it.
    grain: int = 0

    @classmethod
    def of_utc_days(cls, since: date, until: date) -> "Period":
        """Both days are included."""
        return cls([(since, 0), (until, DAY_MINUTES)])

    @classmethod
    def along(cls, edges: Sequence[datetime], *, is_recent: bool, grain: int = 0) -> "Period":
        return cls([(day_of(edge), minute_of(edge)) for edge in edges], is_recent, grain)

    def condition(self) -> Q:
        (first_day, first_minute), (last_day, end_minute) = self.edges[0], self.edges[-1]
        if first_day == last_day:
            return Q(day=first_day, minute__gte=first_minute, minute__lt=end_minute)
        within = Q(day__range=(first_day, last_day))
        # Each of these three is one range of an index on the day and the minute.
        return within & (
            Q(day=first_day, minute__gte=first_minute)
            | Q(day__gt=first_day, day__lt=last_day)
            | Q(day=last_day, minute__lt=end_minute)
        )

    def step_of(self, day: date, minute: int) -> int:
        return bisect_right(self.edges, (day, minute)) - 1


def floor_to(moment: datetime, step: timedelta = SLOT) -> datetime:
    """`step` must divide a day."""
    midnight = start_of(day_of(moment))
    return midnight + (moment - midnight) // step * step


def midnight_in(zone: tzinfo, day: date) -> datetime:
    """Returns when that day begins, also where daylight saving skips its midnight or repeats it."""
    return datetime.combine(day, time.min, zone).astimezone(UTC)


def parts_of(day: date, zone: tzinfo) -> list[range]:
    """Divides the minutes of a UTC day wherever a day of the zone begins."""
    midnights = (midnight_in(zone, day + timedelta(days=shift)) for shift in (0, 1))
    cuts = sorted({0, DAY_MINUTES, *(minute_of(one) for one in midnights if day_of(one) == day)})
    return list(map(range, cuts, cuts[1:]))


def middle_of(part: range) -> int:
    return part[len(part) // 2]

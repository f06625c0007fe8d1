"""A problem's turns over time, as the bars of a small chart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from django.utils import timezone

from apps.console.templatetags.console import spell_day
from apps.problems.counting import TREND_DAYS, hour_of, start_of_hour, turns_by_hour
from apps.problems.models import Problem

_HEIGHT = 20
_STEP = 4
_HOURS = 24


@dataclass(frozen=True)
class Trend:
    labels: list[str]
    counts: list[int]

    @property
    def total(self) -> int:
        return sum(self.counts)

    @property
    def peak(self) -> int:
        return max(self.counts)

    @property
    def view_box(self) -> str:
        return f"0 0 {len(self.counts) * _STEP} {_HEIGHT}"

    @property
    def path(self) -> str:
        """One turn is still a bar that can be seen, however high the peak."""
        heights = (max(_HEIGHT * count / self.peak, 1.5) if count else 0 for count in self.counts)
        bars = ((place * _STEP, height) for place, height in enumerate(heights) if height)
        return "".join(f"M{left} {_HEIGHT}v-{height:.1f}h{_STEP - 1}V{_HEIGHT}z" for left, height in bars)

    @property
    def columns(self) -> list[tuple[str, str, int]]:
        """The left edge, the label and the count of each bar."""
        lefts = (str(place * _STEP) for place in range(len(self.counts)))
        return list(zip(lefts, self.labels, self.counts, strict=True))


def by_day(problems: Sequence[Problem]) -> dict[Problem, Trend]:
    """The days are those of the reader's time zone."""
    zone, today = timezone.get_current_timezone(), timezone.localdate()
    days = [today - timedelta(days=ago) for ago in reversed(range(TREND_DAYS))]
    labels, trends = [spell_day(day, "j M") for day in days], {}
    for problem in problems:
        counts: Counter[date] = Counter()
        for hour, turns in turns_by_hour(problem).items():
            counts[hour.astimezone(zone).date()] += turns
        trends[problem] = Trend(labels, [counts[day] for day in days])
    return trends


def by_hour(problem: Problem) -> Trend:
    now, counts = timezone.now(), dict(problem.hours)
    hours = [hour_of(now) - ago for ago in reversed(range(_HOURS))]
    labels = [f"{timezone.localtime(start_of_hour(hour)):%H:%M}" for hour in hours]
    return Trend(labels, [counts.get(hour, 0) for hour in hours])

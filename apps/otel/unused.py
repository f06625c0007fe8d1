"""Counts the spans and log records that make no turn, for the source's check-up."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Literal, NamedTuple

from django.db.models import Max, Sum
from django.utils import timezone
from msgspec import Struct

from apps.core.days import day_of
from apps.core.db import bulk
from apps.otel.models import UnusedSpans
from apps.otel.values import label
from apps.spaces.models import Source

WINDOW = timedelta(days=7)
# For each source and day. Any others are counted together, under no name.
MAX_PRODUCERS = 20


class Cause(NamedTuple):
    """A row of `UnusedSpans`."""

    day: date
    producer: str
    reason: str


class Unused(Struct):
    # Empty if the spans did not name it, or if the day had too many names.
    producer: str
    reason: Literal["unknown", "no_call", "no_message"]
    count: int
    last_day: date


class Tally:
    """What one request changes in the counts."""

    def __init__(self, source: Source) -> None:
        self._source, self._today = source, day_of(timezone.now())
        self._changes: Counter[Cause] = Counter()
        self._producers: set[str] | None = None

    def add(self, producer: str, reason: str, count: int = 1) -> Cause:
        if self._producers is None:
            today = self._source.unused_spans.filter(day=self._today)
            self._producers = set(today.values_list("producer", flat=True))
        name = label(producer, 128) or ""
        if name not in self._producers and len(self._producers) >= MAX_PRODUCERS:
            name = ""
        self._producers.add(name)
        cause = Cause(self._today, name, reason)
        self._changes[cause] += count
        return cause

    def add_logs(self, counts: Mapping[str, int]) -> None:
        for producer, count in counts.items():
            self.add(producer, UnusedSpans.Reason.NO_MESSAGE.value, count)

    def take_back(self, cause: Cause) -> None:
        """Uncounts a span that came before the rest of its trace, and has now joined a turn."""
        self._changes[cause] -= 1

    def save(self) -> None:
        rows = [
            {"source_id": self._source.id, **cause._asdict(), "count": count}
            for cause, count in sorted(self._changes.items())
        ]
        bulk.add_to(UnusedSpans, rows, key=("source_id", *Cause._fields))


def unused_of(source: Source) -> list[Unused]:
    """Returns why a source's spans made no turn, the most frequent cause first."""
    recent = source.unused_spans.filter(day__gt=day_of(timezone.now() - WINDOW), count__gt=0)
    totals = recent.values_list("producer", "reason").annotate(total=Sum("count"), last=Max("day"))
    return [Unused(*row) for row in totals.order_by("-total", "producer")[:MAX_PRODUCERS]]


def delete_old_counts() -> None:
    UnusedSpans.objects.filter(day__lte=day_of(timezone.now() - WINDOW)).delete()

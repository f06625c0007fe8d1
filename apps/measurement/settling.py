"""Settles the rows of totals that intake wrote.

Intake adds each turn to one pending row, for the five minutes in which it started. Settling copies that row to the
recent totals, and merges it into a row for the rest of its day. That day is cut in two at the space's midnight, so
the same rows add up to UTC days and to the space's own days. No sum changes, so readers never wait for this.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta, tzinfo
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from apps.core.days import day_of
from apps.core.db import bulk
from apps.core.db.locks import lock, lock_content
from apps.measurement.periods import DAY_MINUTES, middle_of, parts_of
from apps.measurement.pricing import rates_of
from apps.spaces.models import Space
from apps.turns.models import DailyTokens, DailyTotal, RecentTokens, RecentTotal
from apps.turns.records.usage import Usage
from apps.turns.storage.totals import add_sums, delete_empty, merge_totals, summed_columns, unique_key
from apps.turns.storage.variety import MOST_NAMES, OTHER_MODELS

# Enough for a preview of one week, with a window of a day and the day before that.
RECENT_DAYS = 10
# Intake may wait for a batch, so it is small.
BATCH = 500
_TABLES: tuple[tuple[Any, Any], ...] = ((DailyTotal, RecentTotal), (DailyTokens, RecentTokens))


def settle_all() -> None:
    waiting = {
        space_id
        for daily, _recent in _TABLES
        for space_id in daily.objects.filter(pending=True)
        .values_list("cohort__space_id", flat=True)
        .distinct()
    }
    for space_id in waiting - {None}:
        settle(space_id)


def settle(space_id: UUID) -> None:
    for daily, recent in _TABLES:
        while _settle_batch(space_id, daily, recent) == BATCH:
            pass


def forget_old_slots() -> None:
    for _daily, recent in _TABLES:
        old = recent.objects.filter(day__lt=_first_recent_day())
        while recent.objects.filter(id__in=old.values("id")[: 10 * BATCH]).delete()[0]:
            pass


def lock_totals(space_id: UUID) -> None:
    """Keeps out other settling, and the sweeps and erasures that move rows of totals."""
    lock_content(space_id, shared=True)
    lock(f"totals:{space_id}")


def cut_recent_days_again(space: Space) -> None:
    """Cuts the days that still have five-minute totals at the space's midnight. It needs `lock_totals`."""
    noon = middle_of(range(DAY_MINUTES))
    for daily, recent in _TABLES:
        settled = daily.objects.filter(cohort__space=space, pending=False, day__gte=_first_recent_day())
        merge_totals(settled, lambda _row: {"minute": noon})
        # Anything that the recent totals lack, as they may after an upgrade, stays at noon.
        parts, sums = list(_recent_parts(space, recent)), summed_columns(recent)
        taken = [row | {name: -row[name] for name in sums} | {"minute": noon} for row in parts]
        add_sums(daily, parts + taken)
        delete_empty(settled)


def _recent_parts(space: Space, recent: Any) -> Iterator[bulk.Row]:
    key, sums = [name for name in unique_key(recent) if name != "minute"], summed_columns(recent)
    for back in range(-1, RECENT_DAYS):
        day = day_of(timezone.now()) - timedelta(days=back)
        for part in parts_of(day, space.zone):
            rows = recent.objects.filter(cohort__space=space, day=day, minute__range=(part[0], part[-1]))
            for row in rows.values_list(*key).annotate(*(Sum(name) for name in sums)):
                counts = dict(zip(sums, map(int, row[len(key) :]), strict=True))
                yield (
                    dict(zip(key, row, strict=False)) | counts | {"minute": middle_of(part), "pending": False}
                )


@transaction.atomic
def _settle_batch(space_id: UUID, daily: Any, recent: Any) -> int:
    lock_totals(space_id)
    # A row that intake is adding to is left for the next run. Waiting for it could deadlock.
    pending = daily.objects.filter(pending=True, cohort__space_id=space_id).order_by("day")
    rows = list(pending.select_for_update(skip_locked=True, of=["self"]).values()[:BATCH])
    if not rows:
        return 0
    space = Space.objects.get(id=space_id)
    daily.objects.filter(id__in=[row["id"] for row in rows]).delete()
    if daily is DailyTokens:
        _limit_models(space, rows)
    first_day = _first_recent_day()
    add_sums(recent, (row for row in rows if row["day"] >= first_day))
    add_sums(daily, (row | {"pending": False, "minute": _part_of(row, space.zone)} for row in rows))
    if taken_back := [row for row in rows if any(row[name] < 0 for name in summed_columns(daily))]:
        place = {f"{name}__in": {row[name] for row in taken_back} for name in ("cohort_id", "day")}
        delete_empty(daily.objects.filter(**place, pending=False))
        delete_empty(recent.objects.filter(**place))
    return len(rows)


def _limit_models(space: Space, rows: list[bulk.Row]) -> None:
    """Counts the models that come after a source's first `MOST_NAMES` of a day under one name.

    A model that has a price gets as much room again, because its cost is worked out from its name.
    """
    cohorts = space.cohorts.filter(id__in={row["cohort_id"] for row in rows})
    sources = dict(cohorts.values_list("id", "source_id"))
    settled = DailyTokens.objects.filter(
        pending=False, cohort__source_id__in=set(sources.values()), day__in={row["day"] for row in rows}
    )
    names: dict[tuple[UUID, date], set[str]] = defaultdict(set)
    for source_id, day, model in settled.values_list("cohort__source_id", "day", "model").distinct():
        names[source_id, day].add(model)
    for row in sorted(rows, key=lambda row: -row["calls"]):
        known = names[sources[row["cohort_id"]], row["day"]]
        if row["model"] not in known and len(known) >= MOST_NAMES:
            usage = Usage._make(row[name] for name in Usage._fields)
            if len(known) >= 2 * MOST_NAMES or not rates_of(space.measurement.prices, usage, row["day"]):
                row["model"] = OTHER_MODELS
        known.add(row["model"])


def _part_of(row: bulk.Row, zone: tzinfo) -> int:
    return next(middle_of(part) for part in parts_of(row["day"], zone) if row["minute"] in part)


def _first_recent_day() -> date:
    return day_of(timezone.now()) - timedelta(days=RECENT_DAYS - 1)

"""The days on which an agent's build changed, as the daily totals show them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Min, Sum

from apps.measurement.totals import Scope
from apps.turns.models import DailyTotal

# How far before a period to look for the build that it began with.
LOOK_BACK = timedelta(days=14)


class PinChange(NamedTuple):
    pin: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class BuildChange:
    day: date
    source_id: UUID
    agent: str
    pins: list[PinChange]
    # To a build that had run before.
    is_return: bool


def build_changes(scope: Scope, since: date, until: date) -> list[BuildChange]:
    """Newest first."""
    rows = (
        DailyTotal.objects.filter(scope.within(since - LOOK_BACK, until), turns__gt=0)
        .values_list("cohort__source_id", "cohort__agent", "day", "cohort__build_hash")
        # Rows are numbered as they first arrive, which orders two builds of one day.
        .annotate(count=Sum("turns"), first=Min("id"))
        .order_by("cohort__source_id", "cohort__agent", "day", "first")
    )
    moves = [
        (source_id, agent, *move)
        for (source_id, agent), history in groupby(rows, itemgetter(0, 1))
        for move in _moves(history)
        if move[0] >= since
    ]
    hashes = {build for move in moves for build in move[3:5]}
    builds = scope.space.cohorts.filter(build_hash__in=hashes).values_list("build_hash", "build").distinct()
    pins = {build_hash: dict(_flat(json.loads(build))) for build_hash, build in builds}
    changes = [
        BuildChange(day, source_id, agent, _differences(pins[before], pins[after]), is_return)
        for source_id, agent, day, before, after, is_return in moves
    ]
    return sorted(changes, key=lambda change: change.day)[::-1]


def _moves(history: Iterator[Any]) -> Iterator[tuple[date, str, str, bool]]:
    """A build's first day, and the day that the current build gave way to an earlier one."""
    seen, current = set(), ""
    for day, rows in groupby(history, itemgetter(2)):
        turns = {row[3]: row[4] for row in rows}
        for build in turns:
            if build not in seen:
                if current:
                    yield day, current, build, False
                seen.add(build)
                current = build
        if current not in turns:
            busiest = max(turns, key=turns.__getitem__)
            yield day, current, busiest, True
            current = busiest


def _flat(pins: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in pins.items():
        yield from _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _differences(before: dict[str, str], after: dict[str, str]) -> list[PinChange]:
    return [
        PinChange(pin, before.get(pin), after.get(pin))
        for pin in sorted(before.keys() | after.keys())
        if before.get(pin) != after.get(pin)
    ]

"""Sums the daily totals of scores up by name, by label and by build."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

from django.db.models import Min, QuerySet, Sum

from apps.scores.models import DailyScore
from apps.scores.totals import SUMS
from apps.spaces.models import Space
from apps.turns.models import Cohort


@dataclass
class Sums:
    scores: int = 0
    bad: int = 0
    valued: int = 0
    value_sum: float = 0

    @property
    def bad_percent(self) -> float:
        return 100 * self.bad / self.scores

    @property
    def mean(self) -> float | None:
        return self.value_sum / self.valued if self.valued else None

    def add(self, row: dict[str, Any]) -> None:
        for name in SUMS:
            setattr(self, name, getattr(self, name) + row[f"all_{name}"])


@dataclass
class Build:
    # One of the cohorts that ran it. None for the scores that have no turn.
    cohort: Cohort | None
    first_day: date
    sums: Sums


def totals_since(space: Space, day: date) -> QuerySet[DailyScore]:
    grade_ids = list(space.grades.values_list("id", flat=True))
    return DailyScore.objects.filter(grade_id__in=grade_ids, day__gte=day, scores__gt=0)


def by_grade(totals: QuerySet[DailyScore], column: str) -> dict[str, Sums]:
    """By `name` or by `label`, the most frequent first."""
    found: dict[str, Sums] = defaultdict(Sums)
    for row in _summed(totals, f"grade__{column}"):
        found[row[f"grade__{column}"]].add(row)
    return dict(sorted(found.items(), key=lambda pair: (-pair[1].scores, pair[0])))


def by_build(space: Space, totals: QuerySet[DailyScore]) -> list[Build]:
    """Each agent's builds, in the order in which they were first scored."""
    cohorts = space.cohorts.filter(id__in=totals.values("cohort_id")).in_bulk()
    builds: dict[tuple[bool, str, str], Build] = {}
    for row in sorted(_summed(totals, "cohort_id"), key=lambda row: (row["first_day"], row["first_row"])):
        cohort = cohorts.get(row["cohort_id"])
        key = (False, cohort.agent, cohort.build_hash) if cohort else (True, "", "")
        builds.setdefault(key, Build(cohort, row["first_day"], Sums())).sums.add(row)
    return [builds[key] for key in sorted(builds, key=lambda key: key[:2])]


def _summed(totals: QuerySet[DailyScore], column: str) -> Iterable[dict[str, Any]]:
    sums = {f"all_{name}": Sum(name) for name in SUMS}
    return totals.values(column).annotate(first_day=Min("day"), first_row=Min("id"), **sums)

"""Adds scores to the daily totals, which stay after the scores are deleted."""

from collections import defaultdict
from datetime import date, timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.core.days import day_of
from apps.core.db import bulk
from apps.scores.models import NO_COHORT, DailyScore, Score
from apps.spaces.models import Space

LIFETIME = timedelta(days=90)
SUMS = ("scores", "bad", "valued", "value_sum")
_KEY = ("grade_id", "day", "cohort_id")


class Tally:
    """Collects the changes that one transaction makes to the totals."""

    def __init__(self) -> None:
        self._sums: dict[tuple[int, date, int], dict[str, float]] = defaultdict(
            lambda: dict.fromkeys(SUMS, 0)
        )

    def add(self, score: Score, times: int = 1) -> None:
        """`times=-1` takes a score back. One that was replaced counts for nothing."""
        if not score.replaced:
            sums = self._sums[score.grade_id, day_of(score.created_at), score.cohort_id or NO_COHORT]
            for name, amount in zip(
                SUMS, (1, score.bad, score.value is not None, score.value or 0), strict=True
            ):
                sums[name] += times * amount

    def save(self) -> None:
        changed = [(key, sums) for key, sums in sorted(self._sums.items()) if any(sums.values())]
        bulk.add_to(DailyScore, [dict(zip(_KEY, key, strict=True)) | sums for key, sums in changed], _KEY)


def delete_old_totals(space: Space) -> None:
    """Also deletes the grades that nothing uses any more. Needs the space's exclusive content lock."""
    oldest = day_of(timezone.now() - LIFETIME)
    DailyScore.objects.filter(grade__space=space, day__lt=oldest).delete()
    unused = ~Exists(Score.objects.filter(grade=OuterRef("id")))
    space.grades.filter(unused, last_used_on__lt=oldest).delete()

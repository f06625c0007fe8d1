"""Counts the scores of a window of time. Nothing here reads a comment."""

from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from apps.scores.models import Score
from apps.spaces.models import Space


class ScoreCount(NamedTuple):
    scores: int
    bad: int


def scores_between(
    space: Space,
    since: datetime,
    until: datetime,
    *,
    name: str = "",
    source_id: UUID | None = None,
    agent: str = "",
) -> QuerySet[Score]:
    """The scores given from `since` to just before `until`. The source and the agent are those being judged.

    It is complete only for the last 7 days, because a score is deleted with its turn.
    """
    scores = space.scores.filter(created_at__gte=since, created_at__lt=until, replaced=False)
    wanted = {"grade__name": name, "cohort__source_id": source_id, "cohort__agent": agent}
    return scores.filter(**{column: value for column, value in wanted.items() if value})


def count_scores(scores: QuerySet[Score]) -> ScoreCount:
    return ScoreCount(*scores.aggregate(all=Count("id"), bad_ones=Count("id", filter=Q(bad=True))).values())

"""The rows that a turn's row points to: its conversation, its task and its cohort."""

from collections.abc import Collection

from django.utils import timezone

from apps.conversations.services import ensure_conversations
from apps.core.days import day_of
from apps.core.db import bulk
from apps.spaces.models import Space
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Cohort
from apps.turns.storage import variety


def limit_cohorts(turns: Collection[Prepared]) -> None:
    """Puts in summaries the turns whose source has too many cohorts. Call it before their rows are made."""
    unplaced = [turn for turn in turns if not turn.summary]
    summaries = variety.summaries_for((turn.cohort for turn in unplaced), day_of(timezone.now()))
    for turn in unplaced:
        if summary := summaries.get(turn.cohort.id):
            turn.put_in(summary)


def ensure_parents(space: Space, turns: Collection[Prepared]) -> None:
    """Needs the space's content lock."""
    ensure_conversations(space, (turn.anchor for turn in turns))
    cohorts, today = sorted({turn.summary or turn.cohort for turn in turns}), day_of(timezone.now())
    bulk.insert_new(Cohort, [cohort._asdict() | {"first_day": today} for cohort in cohorts])
    variety.remember_stored(cohort.id for cohort in cohorts)

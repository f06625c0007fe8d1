"""When a rule would have fired in the last week."""

from datetime import datetime, timedelta
from uuid import UUID

from django.utils.translation import gettext as _
from msgspec import Struct

from apps.alerts.episodes import episodes_of, latest_check
from apps.core.errors import Invalid
from apps.measurement.periods import SLOT
from apps.spaces.documents import AlertRule
from apps.spaces.models import Space

WEEK = timedelta(days=7)
MOST_LISTED = 100


class Firing(Struct):
    source_id: UUID | None
    source: str | None
    problem_id: UUID | None
    started_at: datetime
    ended_at: datetime | None
    value: float
    count: int
    peak: float


class Preview(Struct):
    since: datetime
    until: datetime
    times: int
    # The latest of them, newest first.
    firings: list[Firing]
    # False if nothing that the rule measures happened at all, as when its agent's name is misspelled.
    has_data: bool
    # Some model calls have no price or no tokens, so the true cost was higher.
    cost_is_partial: bool


def preview(space: Space, rule: AlertRule) -> Preview:
    until, names = latest_check(), dict(space.sources.values_list("id", "name"))
    if rule.source_id and rule.source_id not in names:
        raise Invalid("source_id", _("names a source that is not in this space"))
    episodes, readings = episodes_of(space, rule, until - WEEK + SLOT, until, {})
    firings = [
        Firing(
            source_id=one.subject.source_id,
            source=names[one.subject.source_id] if one.subject.source_id else None,
            problem_id=one.subject.problem_id,
            started_at=one.started_at,
            ended_at=one.ended_at,
            value=one.value,
            count=one.count,
            peak=one.peak,
        )
        for one in episodes[::-1][:MOST_LISTED]
    ]
    is_partial = any(reading.is_partial for reading in readings)
    return Preview(until - WEEK, until, len(episodes), firings, bool(readings), is_partial)

"""How far back recall reaches."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.core.db.compiled import Compiled
from apps.spaces.documents import SHORT_TIER, Policy
from apps.spaces.models import DocumentVersion, Space


def start_of_history(space: Space, policy: Policy, now: datetime) -> datetime:
    """An event is recalled only if it both happened and arrived after this. `policy` may be a proposed one.

    Raising `history_days` does not reach back to what had already passed its time, since whatever is left of
    that stayed only for a hold, a complaint or the sample.
    """
    start = now - timedelta(days=policy.history_days)
    if now - start <= SHORT_TIER:
        return start
    stayed, starts = SHORT_TIER, [start, now - space.policy.events_stay]
    for changed_at, days in _changes(space.id):
        starts.append(changed_at - stayed)
        stayed = Policy(days).events_stay
    return max(starts)


@Compiled
def _changes(space_id: UUID) -> QuerySet[Any, Any]:
    versions = DocumentVersion.objects.filter(space_id=space_id, type="policy").order_by("version")
    return versions.values_list("created_at", "body__history_days")

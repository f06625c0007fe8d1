"""How far back recall reaches."""

from datetime import datetime, timedelta
from functools import lru_cache
from uuid import UUID

from apps.spaces import documents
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
    return max(
        start, now - space.policy.events_stay, *_lapsed_at_each_change(space.id, space.version_of("policy"))
    )


@lru_cache(maxsize=256)
def _lapsed_at_each_change(space_id: UUID, version: int) -> tuple[datetime, ...]:
    """For each version of the policy, the time of the newest event that the version before it had let go."""
    versions = DocumentVersion.objects.filter(space_id=space_id, type="policy", version__lte=version)
    lapsed, stayed = [], SHORT_TIER
    for created_at, body in versions.order_by("version").values_list("created_at", "body"):
        lapsed.append(created_at - stayed)
        stayed = documents.parse("policy", body).events_stay
    return tuple(lapsed)

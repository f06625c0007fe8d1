"""The build changes that fall inside some totals."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet

from apps.measurement.totals import Scope
from apps.replay.changes import followed_switches
from apps.replay.models import Switch

# A chart marks the steps of this many of the latest changes.
MOST_MARKED = 2000


def switches_in(scope: Scope, since: datetime, until: datetime) -> QuerySet[Switch]:
    """Newest first, as far as the job has followed them."""
    return followed_switches(scope.space).filter(scope.reaching(), at__gte=since, at__lt=until)


def agents_by_step(switches: QuerySet[Switch], edges: Sequence[datetime]) -> dict[int, list[str]]:
    found: dict[int, set[str]] = defaultdict(set)
    for at, agent in switches.values_list("at", "agent")[:MOST_MARKED]:
        found[bisect_right(edges, at) - 1].add(agent)
    return {step: sorted(found[step]) for step in sorted(found)}

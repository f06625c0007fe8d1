"""The build changes that fall inside some totals."""

from datetime import UTC, date, timedelta

from django.db.models import QuerySet
from django.db.models.functions import TruncDate

from apps.core.days import start_of
from apps.measurement.totals import Scope
from apps.replay.changes import followed_switches
from apps.replay.models import Switch


def switches_in(scope: Scope, since: date, until: date) -> QuerySet[Switch]:
    """Newest first, as far as the job has followed them."""
    period = {"at__gte": start_of(since), "at__lt": start_of(until + timedelta(days=1))}
    return followed_switches(scope.space).filter(scope.reaching(), **period)


def agents_by_day(switches: QuerySet[Switch]) -> dict[date, list[str]]:
    found: dict[date, list[str]] = {}
    days = switches.annotate(day=TruncDate("at", tzinfo=UTC)).order_by("day", "agent")
    for day, agent in days.values_list("day", "agent").distinct():
        found.setdefault(day, []).append(agent)
    return found

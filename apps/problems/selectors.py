"""Finds problems by their columns, which hold no customer's text."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.problems.models import Problem
from apps.spaces.models import Space


def first_seen_between(space: Space, since: datetime, until: datetime) -> QuerySet[Problem]:
    """The problems whose first turn arrived from `since` to just before `until`, oldest first.

    A failure with no reason is not news if its tool already fails for a known one: the SDK's record of a turn
    often arrives a few seconds before the span that gives the reason.
    """
    same_tool = {name: OuterRef(name) for name in ("source", "agent", "kind", "name")}
    explained = Problem.objects.filter(**same_tool, first_arrived_at__lte=OuterRef("first_arrived_at"))
    awaits_reason = Q(reason=Problem.Reason.UNKNOWN) & Exists(explained.filter(reason=Problem.Reason.ONE))
    new = space.problems.filter(first_arrived_at__gte=since, first_arrived_at__lt=until)
    return new.exclude(awaits_reason).order_by("first_arrived_at", "id")

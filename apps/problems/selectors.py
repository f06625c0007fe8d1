"""Finds problems by their columns, which hold no customer's text."""

from datetime import datetime
from operator import attrgetter
from typing import Literal
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils.translation import gettext as _

from apps.core.damage import readable
from apps.core.db.paging import Page, paginate
from apps.core.errors import NotFound
from apps.problems.models import Problem
from apps.spaces.models import Space
from apps.turns.models import Turn, UngroupedTurn
from apps.turns.storage.retention import live_turns

Order = Literal["last_seen", "first_seen", "turns"]

LATEST_FIRST = ("-started_at", "-id")
_ORDERS = {"last_seen": "-last_seen_at", "first_seen": "-first_seen_at", "turns": "-turns"}


def list_problems(
    space: Space, order: Order, cursor: str | None, limit: int = 50, agent: str = ""
) -> Page[Problem]:
    """A problem is listed once its turns have been counted."""
    problems = space.problems.filter(turns__gt=0).prefetch_related("source", "cohort")
    return paginate(
        problems.filter(agent=agent) if agent else problems, (_ORDERS[order], "-id"), cursor, limit
    )


def problem_in(space: Space, problem_id: UUID) -> Problem:
    if problem := space.problems.filter(id=problem_id).first():
        return problem
    raise NotFound(_("There is no such problem. A problem goes when its last turn does."))


def turns_of(problem: Problem, cursor: str | None, limit: int) -> Page[Turn]:
    page = paginate(problem.occurrences.all(), LATEST_FIRST, cursor, limit)
    live = live_turns(problem.space).prefetch_related("cohort").in_bulk([one.turn_id for one in page.items])
    turns = [live[one.turn_id] for one in page.items if one.turn_id in live]
    return Page([turn for turn, _cohort in readable(turns, attrgetter("cohort"))], page.next_cursor)


def awaits_grouping(space: Space) -> bool:
    return (
        UngroupedTurn.objects.filter(space=space).exists() or space.problems.filter(counted_at=None).exists()
    )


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

"""What each kind of rule measures, five minutes at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Count, OuterRef, Q, Subquery
from django.db.models.functions import TruncMinute

from apps.alerts.models import RefusalSlot
from apps.measurement.periods import SLOT, Period
from apps.measurement.totals import Scope, Totals
from apps.problems.models import Occurrence
from apps.problems.selectors import first_seen_between
from apps.scores.meaning import REVIEW, stored_name
from apps.spaces.documents import AlertRule
from apps.spaces.models import Space
from apps.turns.storage.totals import LATENCY_COLUMNS, SLOT_MINUTES

# A problem has this long to reach the rule's least number of turns.
NEW_FOR = timedelta(days=1)
# When everything breaks at once, only the first few problems of each five minutes start alerts of their own.
MOST_PROBLEMS_A_SLOT = 5


class Subject(NamedTuple):
    """What a rule fires for. With neither member, it is all the sources together."""

    source_id: UUID | None = None
    problem_id: UUID | None = None


@dataclass(slots=True)
class Reading:
    subject: Subject
    # How many slots after the start it is.
    slot: int
    # For a share or a mean, it is divided by `count`.
    amount: float
    count: int
    # Some of its cost is unknown.
    is_partial: bool = False


def read(space: Space, rule: AlertRule, since: datetime, until: datetime) -> list[Reading]:
    """Both times are the edges of slots."""
    return list(_READERS.get(rule.kind, _of_turns)(space, rule, since, until))


def _of_turns(space: Space, rule: AlertRule, since: datetime, until: datetime) -> Iterator[Reading]:
    scope = Scope(
        space, list(space.sources.values_list("id", flat=True)), source=rule.source_id, agent=rule.agent
    )
    edges = [since + SLOT * step for step in range((until - since) // SLOT + 1)]
    period = Period.along(edges, is_recent=True, grain=SLOT_MINUTES)
    by = ("source",) if rule.per_source else ()
    names, measure = _MEASURES[rule.kind]
    found = scope.costs(period, *by) if rule.kind == "cost" else scope.counts(period, names, *by)
    for (*source, slot), totals in found.items():
        is_partial = rule.kind == "cost" and totals.cost_is_partial
        yield Reading(Subject(*source), slot, *measure(totals, rule), is_partial)


_MEASURES: dict[str, tuple[tuple[str, ...], Callable[[Totals, Any], tuple[float, int]]]] = {
    "errors": (("turns", "errors"), lambda totals, _rule: (100 * totals.errors, totals.turns)),
    "latency": (
        ("turns", "latency_ms", *LATENCY_COLUMNS),
        lambda totals, _rule: (totals.latency_ms, totals.timed_turns),
    ),
    "slow_turns": (
        ("turns", *LATENCY_COLUMNS),
        lambda totals, rule: (100 * totals.slower_than(rule.slower_than_ms), totals.timed_turns),
    ),
    "cost": ((), lambda totals, _rule: (totals.cost_usd or 0, totals.turns)),
    "silence": (("turns",), lambda totals, _rule: (0, totals.turns)),
}


def _of_scores(space: Space, rule: AlertRule, since: datetime, until: datetime) -> Iterator[Reading]:
    """The source and the agent are those being judged."""
    wanted = {
        "grade__name": stored_name(rule.score),
        "cohort__source_id": rule.source_id,
        "cohort__agent": rule.agent,
    }
    scores = space.scores.filter(created_at__gte=since, created_at__lt=until, replaced=False)
    scores = scores.filter(**{column: value for column, value in wanted.items() if value})
    if not rule.score:
        # Colleagues choose what they review, often the bad turns of an incident that is over.
        scores = scores.exclude(grade__name=REVIEW)
    by = ("cohort__source_id",) if rule.per_source else ()
    minutes = scores.values_list(*by, TruncMinute("created_at", tzinfo=UTC))
    for *source, at, count, bad in minutes.annotate(
        all=Count("id"), bad_ones=Count("id", filter=Q(bad=True))
    ):
        # A score has no source until its turn has arrived.
        if None not in source:
            yield Reading(Subject(*source), (at - since) // SLOT, 100 * bad, count)


def _of_refusals(space: Space, rule: AlertRule, since: datetime, until: datetime) -> Iterator[Reading]:
    slots = RefusalSlot.objects.filter(source__space=space, at__gte=since, at__lt=until)
    if rule.source_id:
        slots = slots.filter(source_id=rule.source_id)
    for source_id, at, count in slots.values_list("source_id", "at", "count"):
        yield Reading(Subject(source_id if rule.per_source else None), (at - since) // SLOT, count, count)


def _of_problems(space: Space, rule: AlertRule, since: datetime, until: datetime) -> Iterator[Reading]:
    """Reads each new problem once, when it has enough turns. Its amount is how many did so in that slot."""
    wanted = {name: value for name in ("source_id", "agent") if (value := getattr(rule, name))}
    turns = Occurrence.objects.filter(problem=OuterRef("id")).order_by("started_at").values("started_at")
    problems = first_seen_between(space, since - NEW_FOR, until).filter(**wanted)
    by_slot = defaultdict(list)
    for *subject, first_at, enough_at in problems.values_list(
        "source_id", "id", "first_arrived_at", Subquery(turns[rule.min_turns - 1 : rule.min_turns])
    ):
        if enough_at and since <= (at := max(first_at, enough_at)) < min(until, first_at + NEW_FOR):
            by_slot[(at - since) // SLOT].append(Subject(*subject))
    for slot, subjects in by_slot.items():
        for subject in subjects[:MOST_PROBLEMS_A_SLOT]:
            yield Reading(subject, slot, len(subjects), rule.min_turns)


_READERS = {"bad_scores": _of_scores, "refusals": _of_refusals, "new_problem": _of_problems}

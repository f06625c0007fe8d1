"""Shows a problem's error and its turns. The text comes from those turns, so each read leaves their receipt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from django.db.models import OuterRef, Subquery, prefetch_related_objects

from apps.audit.actors import Actor
from apps.core.damage import readable
from apps.core.db.paging import Page
from apps.problems.models import Occurrence, Problem
from apps.problems.selectors import LATEST_FIRST, turns_of
from apps.problems.signatures import signature_of
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.gists import Gist, open_records, read_turn_gists
from apps.turns.queries.reading import record_read
from apps.turns.records.details import Failure
from apps.turns.records.failures import Failed
from apps.turns.storage.retention import live_turns


@dataclass(frozen=True)
class OpenProblem:
    # That of the first turn on the page.
    error: Failure | None
    turns: Page[Turn]
    gists: dict[Turn, Gist]


def read_errors(space: Space, problems: Sequence[Problem], *, actor: Actor) -> dict[Problem, Failure]:
    """The latest error of each problem that has one."""
    newest = Occurrence.objects.filter(problem=OuterRef("id")).order_by(*LATEST_FIRST).values("turn_id")
    explained = Problem.objects.filter(id__in=[one.id for one in problems], reason=Problem.Reason.ONE)
    row_ids = [row for row in explained.values_list(Subquery(newest[:1]), flat=True) if row]
    turns = list(live_turns(space).filter(id__in=row_ids).order_by("started_at", "id"))
    errors = _errors_in(space, turns, problems)
    if turns:
        record_read(space, "problems.listed", turns, actor=actor)
    return errors


def read_problem(problem: Problem, cursor: str | None, limit: int = 50, *, actor: Actor) -> OpenProblem:
    space, turns = problem.space, turns_of(problem, cursor, limit)
    gists = read_turn_gists(space, turns.items, actor=actor, prefer=partial(_is_of, problem))
    return OpenProblem(_errors_in(space, turns.items[:1], [problem]).get(problem), turns, gists)


def _is_of(problem: Problem, turn: Turn, failed: Failed) -> bool:
    signature = signature_of(turn.cohort, failed)
    if problem.reason == Problem.Reason.VARIOUS:
        signature = signature.with_any_error()
    return signature.key(problem.space) == problem.signature_key


def _errors_in(space: Space, turns: Sequence[Turn], problems: Sequence[Problem]) -> dict[Problem, Failure]:
    """Where several of the turns have a problem, the last one gives its error."""
    opened = open_records(space, [turn.id for turn in turns])
    prefetch_related_objects(list(turns), "cohort")
    errors = {
        signature_of(turn.cohort, failed).key(space): failed.reason
        for turn, _cohort in readable(turns, attrgetter("cohort"))
        if turn in opened
        for failed in opened[turn][1]
    }
    return {problem: error for problem in problems if (error := errors.get(problem.signature_key))}

from datetime import datetime
from typing import Any
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.views.replay import ScenarioView, scenario_views
from apps.core.wire import Name
from apps.problems import selectors
from apps.problems.counting import turns_by_hour
from apps.problems.models import Problem
from apps.problems.reading import read_errors, read_problem
from apps.problems.scenarios import make_scenario
from apps.turns.queries.gists import Gist
from apps.turns.records.details import Failure


class ProblemQuery(PageQuery):
    order: selectors.Order = "last_seen"
    agent: Name | None = None


class ProblemHour(Struct):
    at: datetime
    turns: int


class ProblemView(Struct):
    problem_id: UUID
    source_id: UUID
    agent: str
    # `tool`, `model`, `agent`, or `other` for what is past the source's limit.
    kind: str
    name: str
    timed_out: bool
    # `one`, `unknown`, or `various` for what is past a limit.
    reason: str
    # The latest error. Null unless `reason` is `one`.
    error: Failure | None
    turns: int
    conversations: int
    first_seen_at: datetime
    last_seen_at: datetime
    # The build of its first turn.
    first_pins: dict[str, Any]
    # The hours of the last 14 days in which it had a turn.
    trend: list[ProblemHour]


class ProblemTurn(Struct):
    turn_id: str
    conversation_key: UUID
    started_at: datetime
    gist: Gist


def _views(caller: Caller, problems: list[Problem]) -> list[ProblemView]:
    errors = read_errors(caller.space, problems, actor=caller.actor)
    return [
        ProblemView(
            problem_id=problem.id,
            source_id=problem.source_id,
            agent=problem.agent,
            kind=problem.kind,
            name=problem.name,
            timed_out=problem.timed_out,
            reason=problem.reason,
            error=errors.get(problem),
            turns=problem.turns,
            conversations=problem.conversations,
            first_seen_at=problem.first_seen_at,
            last_seen_at=problem.last_seen_at,
            first_pins=problem.first_pins,
            trend=[ProblemHour(*pair) for pair in turns_by_hour(problem).items()],
        )
        for problem in problems
    ]


class Problems(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, query: ProblemQuery) -> Listing[ProblemView]:
        """Failed calls, grouped by agent, tool and kind of error."""
        page = selectors.list_problems(
            caller.space, query.order, query.cursor, query.limit, query.agent or ""
        )
        return Listing(_views(caller, page.items), page.next_cursor)


class OneProblem(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, problem_id: UUID) -> ProblemView:
        """One problem. It is gone once its last turn is."""
        return _views(caller, [selectors.problem_in(caller.space, problem_id)])[0]


class ProblemTurns(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, problem_id: UUID, query: PageQuery) -> Listing[ProblemTurn]:
        """The turns that had a problem, newest first."""
        problem = selectors.problem_in(caller.space, problem_id)
        opened = read_problem(problem, query.cursor, query.limit, actor=caller.actor)
        turns = [
            ProblemTurn(turn.turn_id, turn.conversation_id, turn.started_at, gist)
            for turn, gist in opened.gists.items()
        ]
        return Listing(turns, opened.turns.next_cursor)


class ProblemScenario(ApiView):
    @route(Action.REPLAY, status=201, feature="turns", idempotency="required")
    def post(self, caller: Caller, problem_id: UUID) -> ScenarioView:
        """Make a scenario of a problem's latest replayable turns, with suggested assertions."""
        scenario = make_scenario(selectors.problem_in(caller.space, problem_id), actor=caller.actor)
        return scenario_views(caller, [scenario])[0]


urlpatterns = [
    path("v1/problems", Problems.as_view()),
    path("v1/problems/<uuid:problem_id>", OneProblem.as_view()),
    path("v1/problems/<uuid:problem_id>/turns", ProblemTurns.as_view()),
    path("v1/problems/<uuid:problem_id>/scenario", ProblemScenario.as_view()),
]

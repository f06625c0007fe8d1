from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import msgspec
from django.urls import path
from msgspec import Meta, Struct

from apps.access.rules import Action
from apps.api.bodies import MIB, Limits
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.conversations.selectors import conversation_key
from apps.core.db.paging import paginate
from apps.core.errors import Invalid
from apps.core.wire import Id, Name, Short, Wire
from apps.replay import scenarios, selectors
from apps.replay.assertions import Assertion, Assertions
from apps.replay.cases import Case, CaseRequest, open_case
from apps.replay.changes import Change, list_changes
from apps.replay.models import Run, Scenario
from apps.replay.runs import RunReport, report_run
from apps.replay.verdicts import AssertionStats, TurnStats
from apps.turns.records.record import Build, TurnId

MAX_IDS = 50
# Room for 5,000 results with 50 outcomes each.
REPORT_LIMITS = Limits(sent=32 * MIB, decoded=32 * MIB)

Status = Literal["active", "retired"]


class ScenarioCreate(Wire):
    name: Short
    turn_ids: Annotated[list[TurnId], Meta(min_length=1, max_length=selectors.MAX_TURNS)]
    assertions: Assertions = []


class ScenarioFromReport(Wire):
    conversation_id: Id | None = None
    turn_ids: Annotated[list[TurnId], Meta(max_length=selectors.MAX_TURNS)] = []
    name: Short | None = None
    description: Annotated[str, Meta(max_length=2000)] | None = None


class ScenarioUpdate(Wire):
    name: Short | None = None
    assertions: Assertions | None = None
    status: Status | None = None
    turn_ids: Annotated[list[TurnId], Meta(max_length=selectors.MAX_TURNS)] | None = None
    base_version: int | None = None


class ScenarioQuery(PageQuery):
    ids: str = ""
    status: Status = "active"


class ScenarioView(Struct):
    scenario_id: UUID
    name: str
    origin: str
    status: str
    version: int
    turn_ids: list[str]
    missing_turn_ids: list[str]
    misses_complaint: bool
    assertions: list[Assertion]
    created_at: datetime
    updated_at: datetime


class ScenarioVerdict(Struct):
    scenario_id: UUID
    verdict: str
    baseline_run_id: UUID | None
    completed: int
    infrastructure_errors: int
    pin_mismatches: int
    needs_paraphrase: bool
    assertions: list[AssertionStats]
    turns: list[TurnStats]


class RunSummary(Struct):
    scenarios: list[ScenarioVerdict]


class RunView(Struct):
    run_id: UUID
    status: Literal["done"]
    verdict: str
    mode: str
    vary: list[str]
    build: Build
    summary: RunSummary
    created_at: datetime


class ChangeQuery(PageQuery):
    agent: Name | None = None


def scenario_views(caller: Caller, found: list[Scenario]) -> list[ScenarioView]:
    present = set(selectors.turns_of(caller.space, found).values_list("id", flat=True))
    return [
        ScenarioView(
            scenario_id=scenario.id,
            name=scenario.name,
            origin=scenario.origin,
            status=scenario.status,
            version=scenario.version,
            turn_ids=scenario.turn_ids,
            missing_turn_ids=[step.turn_id for step in scenario.steps.all() if step.turn_row not in present],
            misses_complaint=scenario.misses_complaint,
            assertions=scenario.assertions,
            created_at=scenario.created_at,
            updated_at=scenario.updated_at,
        )
        for scenario in found
    ]


def _run_view(run: Run) -> RunView:
    verdicts = [
        ScenarioVerdict(
            scenario_id=one.scenario_id,
            verdict=one.verdict,
            baseline_run_id=one.baseline.run_id if one.baseline else None,
            completed=one.completed,
            infrastructure_errors=one.infrastructure_errors,
            pin_mismatches=one.pin_mismatches,
            needs_paraphrase=one.needs_paraphrase,
            assertions=msgspec.convert(one.assertions, list[AssertionStats]),
            turns=msgspec.convert(one.turns, list[TurnStats]),
        )
        for one in run.judgements.select_related("baseline").defer("baseline__assertions").order_by("id")
    ]
    return RunView(
        run.id, "done", run.verdict, run.mode, run.vary, run.build, RunSummary(verdicts), run.created_at
    )


class Scenarios(ApiView):
    @route(Action.REPLAY, feature="turns")
    def get(self, caller: Caller, query: ScenarioQuery) -> Listing[ScenarioView]:
        """The scenarios of one status, newest first, or those that `ids` names, whatever their status."""
        if len(ids := set(query.ids.split(","))) > MAX_IDS:
            raise Invalid("query.ids", f"expected up to {MAX_IDS} ids")
        found = (
            selectors.scenarios_named(caller.space, ids)
            if query.ids
            else selectors.scenarios_of(caller.space).filter(status=query.status)
        )
        page = paginate(found, selectors.NEWEST_FIRST, query.cursor, query.limit)
        return Listing(scenario_views(caller, page.items), page.next_cursor)

    @route(Action.REPLAY, status=201, feature="turns", idempotency="required")
    def post(self, caller: Caller, body: ScenarioCreate) -> ScenarioView:
        """Keep these turns as a scenario. With no assertions, some are suggested from the turns."""
        scenario = scenarios.create_scenario(
            caller.space,
            turn_ids=body.turn_ids,
            name=body.name,
            assertions=body.assertions,
            actor=caller.actor,
        )
        return scenario_views(caller, [scenario])[0]


class FromReport(ApiView):
    @route(Action.REPLAY, status=201, feature="turns", idempotency="required")
    def post(self, caller: Caller, body: ScenarioFromReport) -> ScenarioView:
        """Make a scenario of a conversation's last 50 turns, or those named. The description is not stored.

        `misses_complaint` is true when no assertion that `niadra replay` can check fails on the recording.
        """
        if not (body.conversation_id or body.turn_ids):
            raise Invalid("body.conversation_id", "required without turn_ids")
        scenario = scenarios.create_from_report(
            caller.space,
            conversation_key=conversation_key(caller.space, body.conversation_id)
            if body.conversation_id
            else None,
            turn_ids=body.turn_ids,
            name=body.name,
            description=body.description or "",
            actor=caller.actor,
        )
        return scenario_views(caller, [scenario])[0]


class OneScenario(ApiView):
    @route(Action.REPLAY, feature="turns")
    def get(self, caller: Caller, scenario_id: str) -> ScenarioView:
        """One scenario. `missing_turn_ids` lists its turns that have expired or were erased."""
        return scenario_views(caller, [selectors.scenario_in(caller.space, scenario_id)])[0]

    @route(Action.REPLAY, feature="turns")
    def patch(self, caller: Caller, scenario_id: str, body: ScenarioUpdate) -> ScenarioView:
        """Change its name, assertions or status, which adds 1 to its version. A stale `base_version` is 409.

        `turn_ids` names the turns that stay. The others leave the scenario, with their assertions.
        """
        changes = msgspec.structs.asdict(body)
        return scenario_views(
            caller, [scenarios.update_scenario(caller.space, scenario_id, **changes, actor=caller.actor)]
        )[0]


class Cases(ApiView):
    @route(Action.REPLAY, feature="turns")
    def post(self, caller: Caller, body: CaseRequest) -> Case:
        """Get everything that a runner needs to replay one turn. The runner's build must have the recorded
        pins.
        """
        return open_case(caller.space, body, actor=caller.actor)


class Runs(ApiView):
    @route(Action.REPLAY, status=201, feature="turns", idempotency="required", limits=REPORT_LIMITS)
    def post(self, caller: Caller, body: RunReport) -> RunView:
        """Report a run and get its verdict. The scenarios' turns stay for `scenario_days` from now."""
        return _run_view(report_run(caller.space, body, actor=caller.actor))


class OneRun(ApiView):
    @route(Action.REPLAY, feature="turns")
    def get(self, caller: Caller, run_id: str) -> RunView:
        """One run, as it was judged."""
        return _run_view(selectors.run_in(caller.space, run_id))


class Changes(ApiView):
    @route(Action.READ_TURNS, feature="turns")
    def get(self, caller: Caller, query: ChangeQuery) -> Listing[Change]:
        """Each pin that an agent changed and each document that was applied, newest first, with rollbacks."""
        page = list_changes(caller.space, query.agent, query.cursor, query.limit)
        return Listing(page.items, page.next_cursor)


urlpatterns = [
    path("v1/scenarios", Scenarios.as_view()),
    path("v1/scenarios/from-report", FromReport.as_view()),
    path("v1/scenarios/<str:scenario_id>", OneScenario.as_view()),
    path("v1/replay/cases", Cases.as_view()),
    path("v1/scenario-runs", Runs.as_view()),
    path("v1/scenario-runs/<str:run_id>", OneRun.as_view()),
    path("v1/changes", Changes.as_view()),
]

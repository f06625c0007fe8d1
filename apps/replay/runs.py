"""Takes a runner's report, and judges it."""

from typing import Annotated

import msgspec
from django.db import transaction
from django.utils.translation import gettext as _
from msgspec import Meta

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.classified.masking import mask_struct
from apps.core.errors import Invalid, NotFound
from apps.core.wire import Id, Wire
from apps.replay import selectors
from apps.replay.assertions import MAX_ASSERTIONS
from apps.replay.models import Judgement, Run, Scenario
from apps.replay.notes import save_notes
from apps.replay.pins import Mode, Varied, check_pins
from apps.replay.scenarios import renew
from apps.replay.sub_turns import rows_with_sub_turns
from apps.replay.verdicts import Baseline, Execution, judge, worst
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import Build
from apps.turns.storage.cohorts import blockers_of
from apps.turns.storage.keeping import lock_keeping

# A scenario can be edited while it runs, so a report may name the assertions of two versions.
_MOST_ASSERTION_IDS = 2 * MAX_ASSERTIONS


class RunReport(Wire):
    scenario_ids: Annotated[list[Id], Meta(min_length=1, max_length=200)]
    build: Build
    results: Annotated[list[Execution], Meta(min_length=1, max_length=5000)]
    mode: Mode = "hermetic_turn"
    runs: Annotated[int, Meta(ge=1, le=100)] | None = None
    vary: Varied = []


@transaction.atomic
def report_run(space: Space, report: RunReport, *, actor: Actor) -> Run:
    # This also puts runs in order, so that each sees the one before it as a baseline.
    lock_keeping(space)
    scenarios = _scenarios_named(space, report.scenario_ids)
    executions = _by_scenario(report.results, scenarios)
    turns = {turn.turn_id: turn for turn in selectors.turns_by_row(space, scenarios).values()}
    # The recorded pins were masked, and these are compared with them before they are stored.
    mask_struct(report.build, {})
    _check_build(space, report, turns)

    run = Run(
        space=space,
        build_json=msgspec.json.encode(report.build).decode(),
        mode=report.mode,
        vary=list(dict.fromkeys(report.vary)),
        reported_by=actor.label,
    )
    latest = selectors.latest_judgements(scenarios)
    baselines = selectors.latest_judgements(scenarios, only_baselines=True)
    judgements = [
        _judgement(run, scenario, own, latest.get(scenario.id), baselines.get(scenario.id))
        for scenario, own in zip(scenarios, executions, strict=True)
    ]
    run.verdict = worst(judgement.verdict for judgement in judgements)
    run.save(force_insert=True)
    Judgement.objects.bulk_create(judgements)
    save_notes(space, zip(judgements, executions, strict=True), turns)
    renew(rows_with_sub_turns(space, list(turns.values())))
    write_receipt(
        space.id,
        "scenario.run",
        actor=actor,
        target=f"run:{run.id}",
        item_ids=[str(scenario.id) for scenario in scenarios],
        detail={"verdict": run.verdict, "results": len(report.results), "renewed": len(turns)},
    )
    return run


def _scenarios_named(space: Space, ids: list[str]) -> list[Scenario]:
    found = {str(scenario.id): scenario for scenario in selectors.scenarios_named(space, ids)}
    if len(found) < len(set(ids)):
        raise NotFound(_("There is no such scenario in this space."))
    return [found[scenario_id] for scenario_id in dict.fromkeys(ids)]


def _by_scenario(results: list[Execution], scenarios: list[Scenario]) -> list[list[Execution]]:
    turn_ids = {str(scenario.id): set(scenario.turn_ids) for scenario in scenarios}
    grouped: dict[str, list[Execution]] = {scenario_id: [] for scenario_id in turn_ids}
    for position, result in enumerate(results):
        if result.scenario_id not in grouped:
            raise Invalid(f"results[{position}].scenario_id", _("not one of scenario_ids"))
        if result.turn_id not in turn_ids[result.scenario_id]:
            raise Invalid(f"results[{position}].turn_id", _("not a turn of this scenario"))
        grouped[result.scenario_id].append(result)
    for own in grouped.values():
        if len({outcome.id for result in own for outcome in result.assertions}) > _MOST_ASSERTION_IDS:
            raise Invalid("results", _("they name more assertions than a scenario can have"))
    return list(grouped.values())


def _check_build(space: Space, report: RunReport, turns: dict[str, Turn]) -> None:
    """A turn that could not be replayed, and was not, has no say in which build may run the others."""
    required, running = space.recording.required_pins, msgspec.to_builtins(report.build.pins)
    played = {result.turn_id for result in report.results if result.status == "completed"}
    cohorts = {
        turn.cohort.build_hash: turn.cohort
        for turn in turns.values()
        if turn.turn_id in played or not blockers_of(turn.cohort, required)
    }
    for cohort in cohorts.values():
        check_pins(cohort.pins, running, required, report.vary)


def _judgement(
    run: Run,
    scenario: Scenario,
    executions: list[Execution],
    last: Judgement | None,
    baseline: Judgement | None,
) -> Judgement:
    finding = judge(executions, scenario.turn_ids, scenario.assertions, _as_baseline(baseline))
    return Judgement(
        run=run,
        scenario=scenario,
        number=last.number + 1 if last else 1,
        scenario_version=scenario.version,
        baseline=baseline,
        verdict=finding.verdict.value,
        completed=finding.completed,
        infrastructure_errors=finding.infrastructure_errors,
        pin_mismatches=finding.pin_mismatches,
        divergent_executions=sum(turn.divergent_executions for turn in finding.turns),
        needs_paraphrase=finding.needs_paraphrase,
        assertions=msgspec.to_builtins(finding.assertions),
        turns=msgspec.to_builtins(finding.turns),
        is_baseline=finding.is_baseline,
    )


def _as_baseline(judgement: Judgement | None) -> Baseline:
    if not judgement:
        return Baseline()
    passes = {one["id"]: one["passed"] for one in judgement.assertions}
    return Baseline(passes, runs=min(turn["completed"] for turn in judgement.turns))

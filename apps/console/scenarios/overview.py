"""What the pages show of a scenario: its turns, its grid of runs, and its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _

from apps.console.blockers import Explanation, explain
from apps.console.scenarios.forms import argument_fields
from apps.console.scenarios.wording import title_of
from apps.replay.assertions import Assertion
from apps.replay.models import Judgement, Scenario
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.cohorts import blockers_of
from apps.turns.storage.retention import expires_at

RUNS_SHOWN = 10


@dataclass(frozen=True)
class TurnRow:
    position: int
    turn_id: str
    # None when it has expired or was erased.
    turn: Turn | None
    blockers: list[Explanation]
    expires_at: datetime | None = None


@dataclass(frozen=True)
class AssertionRow:
    id: str
    title: str
    # None for one that a run checked and the scenario no longer has.
    assertion: Assertion | None
    position: int | None
    arguments: list[tuple[str, str]]
    # For each run, its statistics, or None where the run did not check it.
    cells: list[dict[str, Any] | None]


def turn_row(space: Space, position: int, turn: Turn) -> TurnRow:
    blockers = [explain(blocker) for blocker in blockers_of(turn.cohort, space.recording.required_pins)]
    return TurnRow(position, turn.turn_id, turn, blockers, expires_at(turn, space.recording))


def turn_rows(space: Space, scenario: Scenario, turns: Mapping[int, Turn]) -> list[TurnRow]:
    return [
        turn_row(space, step.position, turns[step.turn_row])
        if step.turn_row in turns
        else TurnRow(step.position, step.turn_id, None, [])
        for step in scenario.steps.all()
    ]


def assertion_rows(scenario: Scenario, judgements: Sequence[Judgement]) -> list[AssertionRow]:
    by_run = [{stats["id"]: stats for stats in judgement.assertions} for judgement in judgements]
    positions = {step.turn_id: step.position for step in scenario.steps.all()}
    current = {assertion.id: assertion for assertion in scenario.assertions}
    removed = sorted({name for run in by_run for name in run}.difference(current))
    rows = []
    for name in (*current, *removed):
        one, cells = current.get(name), [run.get(name) for run in by_run]
        rows.append(
            AssertionRow(name, title_of(one), one, positions.get(one.turn_id or ""), _arguments(one), cells)
            if one
            else AssertionRow(name, _("Removed assertion"), None, None, [], cells)
        )
    return rows


def ci_command(scenario: Scenario, base_url: str, vary: Sequence[str]) -> str:
    lines = [
        "niadra replay",
        "--agent app.agent:build_agent",
        "--build app.agent:BUILD",
        f"--scenario {scenario.id}",
    ]
    return f"export NIADRA_BASE_URL={base_url}\n" + " \\\n  ".join(
        [*lines, *(f"--vary {pin}" for pin in vary)]
    )


def _arguments(assertion: Assertion) -> list[tuple[str, str]]:
    """Those that its title leaves out."""
    return [
        (
            str(field.label),
            ", ".join(f"“{item}”" for item in value) if isinstance(value, list) else str(value),
        )
        for name, field in argument_fields(assertion.kind).items()
        if name not in ("tool", "expected") and (value := assertion.args.get(name)) not in (None, [])
    ]

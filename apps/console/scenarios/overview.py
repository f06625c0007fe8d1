"""What the pages show of a scenario: its turns, its grid of runs, and its command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from django.utils.translation import gettext as _

from apps.console.blockers import Explanation, explain
from apps.console.scenarios.forms import argument_fields
from apps.console.scenarios.wording import title_of
from apps.replay.assertions import Assertion
from apps.replay.models import Judgement, Scenario
from apps.replay.selectors import assertions_by_version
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

    @property
    def is_playable(self) -> bool:
        return bool(self.turn) and not self.blockers


@dataclass(frozen=True)
class AssertionRow:
    id: str
    kind: str
    title: str
    # False for one that a run checked, and that has been edited or removed since.
    is_current: bool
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
    """The scenario's assertions, then the earlier ones. Each run's cell is in the row of what that run checked."""
    positions = {step.turn_id: step.position for step in scenario.steps.all()}
    rows: dict[bytes, AssertionRow] = {}

    def row_of(name: str, one: Assertion | None, *, is_current: bool = False) -> AssertionRow:
        meaning = msgspec.json.encode([name, one and (one.kind, one.args, one.turn_id)], order="sorted")
        if meaning not in rows:
            title, arguments = (title_of(one), _arguments(one)) if one else (_("No longer on record"), [])
            position = positions.get(one.turn_id or "") if one else None
            rows[meaning] = AssertionRow(
                name,
                one.kind if one else "",
                title,
                is_current,
                position,
                arguments,
                [None] * len(judgements),
            )
        return rows[meaning]

    for assertion in scenario.assertions:
        row_of(assertion.id, assertion, is_current=True)
    versions = assertions_by_version(scenario, {judgement.scenario_version for judgement in judgements})
    for column, judgement in enumerate(judgements):
        checked = {one.id: one for one in versions.get(judgement.scenario_version, ())}
        for stats in judgement.assertions:
            regressed = [positions[turn] for turn in stats.get("regressed_turn_ids", ()) if turn in positions]
            row_of(stats["id"], checked.get(stats["id"])).cells[column] = stats | {"regressed_on": regressed}
    return list(rows.values())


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

from collections.abc import Sequence
from dataclasses import dataclass

from django.template.loader import render_to_string

from apps.console.blockers import Explanation, explain
from apps.console.viewer.costs import ShownCost
from apps.measurement.turn_costs import cost_of_turn
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.usage import usage_by_row
from apps.turns.records.usage import Usage
from apps.turns.storage.cohorts import blockers_of


@dataclass(frozen=True)
class Row:
    """A turn as a list shows it, from its facts alone."""

    turn: Turn
    blockers: list[Explanation]
    cost: ShownCost
    tokens: int | None


def rows_of(space: Space, turns: Sequence[Turn]) -> list[Row]:
    usage = usage_by_row(space, turns)
    return [_row(space, turn, usage[turn.id]) for turn in turns]


def _row(space: Space, turn: Turn, usage: list[Usage]) -> Row:
    blockers = [explain(blocker) for blocker in blockers_of(turn.cohort, space.recording.required_pins)]
    tokens = sum(used.tokens_in + used.tokens_out for used in usage) if usage else None
    return Row(turn, blockers, ShownCost(cost_of_turn(space, turn, usage)), tokens)


def with_cohort_cells(rows: list[Row]) -> list[tuple[Row, str]]:
    """A page of turns has few cohorts, and rendering is most of a list's time."""
    cells = {
        cohort_id: render_to_string(
            "turns/_cohort_cells.html", {"cohort": row.turn.cohort, "blockers": row.blockers}
        )
        for cohort_id, row in {row.turn.cohort_id: row for row in rows}.items()
    }
    return [(row, cells[row.turn.cohort_id]) for row in rows]

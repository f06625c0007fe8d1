from dataclasses import dataclass

from django.template.loader import render_to_string

from apps.console.blockers import Explanation, explain
from apps.console.viewer.costs import Cost, cost_of_turn
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.cohorts import blockers_of


@dataclass(frozen=True)
class Row:
    """A turn as a list shows it, from its facts alone."""

    turn: Turn
    blockers: list[Explanation]
    cost: Cost
    tokens: int | None


def row_of(space: Space, turn: Turn) -> Row:
    blockers = [explain(blocker) for blocker in blockers_of(turn.cohort, space.recording.required_pins)]
    tokens = None if turn.tokens_in is None else turn.tokens_in + (turn.tokens_out or 0)
    return Row(turn, blockers, cost_of_turn(space, turn), tokens)


def with_cohort_cells(rows: list[Row]) -> list[tuple[Row, str]]:
    """A page of turns has few cohorts, and rendering is most of a list's time."""
    cells = {
        cohort_id: render_to_string(
            "turns/_cohort_cells.html", {"cohort": row.turn.cohort, "blockers": row.blockers}
        )
        for cohort_id, row in {row.turn.cohort_id: row for row in rows}.items()
    }
    return [(row, cells[row.turn.cohort_id]) for row in rows]

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from django.template.loader import render_to_string

from apps.console.blockers import Explanation, explain
from apps.console.viewer.costs import ShownCost
from apps.measurement.turn_costs import cost_of_turn
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.usage import usage_by_row
from apps.turns.records.usage import Usage
from apps.turns.storage.cohorts import blockers_of

T = TypeVar("T")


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


def table_rows(space: Space, gists: Mapping[Turn, T]) -> list[tuple[Row, T, str]]:
    """The rows of `turns/_table.html`, each with the cells that it shares with its cohort.

    `gists` gives what each row says: its `Gist`, or after a search its excerpts.
    A page of turns has few cohorts, and rendering is most of a list's time.
    """
    rows = rows_of(space, list(gists))
    cells = {
        key: render_to_string(
            "turns/_cohort_cells.html", {"cohort": row.turn.cohort, "blockers": row.blockers}
        )
        for key, row in {_shared(row.turn): row for row in rows}.items()
    }
    return [(row, gists[row.turn], cells[_shared(row.turn)]) for row in rows]


def _shared(turn: Turn) -> tuple[int, str, str]:
    return turn.cohort_id, turn.cohort.agent, turn.cohort.model

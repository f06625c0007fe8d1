from dataclasses import dataclass

from apps.console.blockers import Explanation, explain
from apps.console.viewer.costs import Cost, cost_of_turn
from apps.spaces.models import Space
from apps.turns.cohorts import blockers_of
from apps.turns.models import Turn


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

"""What a turn's page says of the turns inside it. An adapter records all of a turn's calls in one of them."""

from dataclasses import dataclass

from django.db.models import prefetch_related_objects

from apps.console.viewer.costs import ShownCost
from apps.measurement.turn_costs import total_cost
from apps.replay.sub_turns import sub_turns_of
from apps.spaces.models import Space
from apps.turns.models import Turn

_MOST_LINKS = 5


@dataclass(frozen=True)
class Family:
    """A turn together with its sub-turns at any depth."""

    calls: int
    cost: ShownCost
    # The first few sub-turns that had an error, or else the first few.
    linked: list[Turn]
    has_error: bool
    has_gaps: bool


def family_of(space: Space, turn: Turn) -> Family:
    inner = sub_turns_of(space, [turn])[turn.turn_id]
    prefetch_related_objects(inner, "cohort")
    failed = [one for one in inner if "error" in one.cohort.flags]
    return Family(
        calls=sum(one.tool_calls + one.model_calls for one in (turn, *inner)),
        cost=ShownCost(total_cost(space, [turn, *inner])),
        linked=(failed or inner)[:_MOST_LINKS],
        has_error=bool(failed),
        has_gaps=any(one.cohort.completeness != "complete" for one in inner),
    )

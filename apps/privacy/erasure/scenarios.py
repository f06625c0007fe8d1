"""A scenario outlives its turns and shows the gaps, but what it quotes from an erased turn must go."""

from collections import defaultdict
from collections.abc import Collection

from apps.core.text import ERASED
from apps.replay.models import Scenario, Step
from apps.replay.scenarios import forget_assertions
from apps.turns.models import Turn


def forget_turns(row_ids: Collection[int]) -> None:
    """Call it before they are deleted, as it locks rows. A scenario with no turn left loses its name and every assertion."""
    erased = defaultdict(set)
    for scenario_id, turn_id in Step.objects.filter(turn_row__in=row_ids).values_list(
        "scenario_id", "turn_id"
    ):
        erased[scenario_id].add(turn_id)
    for scenario in Scenario.objects.filter(id__in=erased).select_for_update().order_by("id"):
        _forget(scenario, erased[scenario.id], row_ids)


def _forget(scenario: Scenario, turn_ids: Collection[str], row_ids: Collection[int]) -> None:
    is_empty = (
        not Turn.objects.filter(id__in=scenario.steps.values("turn_row")).exclude(id__in=row_ids).exists()
    )
    forget_assertions(scenario, lambda assertion: is_empty or assertion.turn_id in turn_ids)
    if is_empty:
        scenario.name = ERASED
        scenario.save(update_fields=["name"])

"""What turns cost: as the sender reported it, or else each model call at its own model's price."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from apps.core.days import day_of
from apps.measurement.pricing import rates_of
from apps.spaces.models import Space
from apps.turns.queries.usage import usage_by_row
from apps.turns.records.record import Call, TurnRecord
from apps.turns.records.usage import Usage, usage_of

# The columns of a turn that `costs_of_turns` reads.
COST_COLUMNS = ("id", "turn_id", "parent_turn_id", "usage", "started_at", "model_calls", "cost_micro_usd")


@dataclass(frozen=True)
class Cost:
    # None when it is unknown.
    usd: float | None = None
    estimated: bool = False
    # Some of it has no tokens or no price, so the true figure is higher.
    partial: bool = False

    @classmethod
    def total(cls, costs: Collection["Cost"]) -> "Cost":
        known = [cost.usd for cost in costs if cost.usd is not None]
        if not known:
            return cls()
        partial = len(known) < len(costs) or any(cost.partial for cost in costs)
        return cls(sum(known), any(cost.estimated for cost in costs), partial)


def costs_of_turns(space: Space, turns: Sequence[Any]) -> dict[int, Cost]:
    """By row id. `turns` are models, or named rows with `COST_COLUMNS`."""
    usage = usage_by_row(space, turns)
    return {turn.id: cost_of_turn(space, turn, usage[turn.id]) for turn in turns}


def without_wrappers(turns: Sequence[Any]) -> list[Any]:
    """Leaves out the turns that only hold others of these. Their own cost is nothing, not unknown."""
    outer = {turn.parent_turn_id for turn in turns}
    return [
        turn
        for turn in turns
        if turn.turn_id not in outer or turn.model_calls or turn.cost_micro_usd is not None
    ]


def total_cost(space: Space, turns: Sequence[Any]) -> Cost:
    return Cost.total(costs_of_turns(space, without_wrappers(turns)).values())


def cost_of_turn(space: Space, turn: Any, usage: Iterable[Usage]) -> Cost:
    if turn.cost_micro_usd is not None:
        return Cost(turn.cost_micro_usd / 1_000_000)
    return _estimate(space, list(usage), turn.model_calls, turn.started_at)


def cost_of_call(space: Space, record: TurnRecord, call: Call) -> Cost:
    return _estimate(space, usage_of(record, [call]), 1, record.started_at)


def _estimate(space: Space, usage: list[Usage], model_calls: int, started_at: datetime) -> Cost:
    costs = [Cost()] if sum(used.calls for used in usage) < model_calls else []
    for used in usage:
        rates = rates_of(space.measurement.prices, used, day_of(started_at))
        costs.append(Cost(rates.usd(used), estimated=True) if rates else Cost())
    return Cost.total(costs)

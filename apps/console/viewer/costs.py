"""What turns cost: as the sender reported it, or else estimated from the space's prices."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _

from apps.console.numbers import dollars
from apps.measurement.pricing import estimate_usd
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import Call, Tokens, TurnRecord


@dataclass(frozen=True)
class Cost:
    usd: float | None = None
    estimated: bool = False
    # Some of it has no tokens or no price, so the true figure is higher.
    partial: bool = False

    def __str__(self) -> str:
        if self.usd is None:
            return _("unknown")
        places = 2 if self.usd >= 1 or not self.usd else 4 if self.usd >= 0.0001 else 6
        sign = "≥ " if self.partial else "≈ " if self.estimated else ""
        return sign + dollars(self.usd, places)

    @property
    def basis(self) -> str:
        if self.usd is None:
            return _("no tokens or no price")
        if self.partial:
            return _("estimate, partly unknown") if self.estimated else _("reported, partly unknown")
        return _("estimate") if self.estimated else _("as reported")


def cost_of_turn(space: Space, turn: Turn) -> Cost:
    """From the row alone, so every token is priced as the turn's main model."""
    return _cost(
        space, turn.cost_micro_usd, turn.cohort.model, turn.tokens_in, turn.tokens_cached, turn.tokens_out
    )


def cost_of_groups(space: Space, groups: Iterable[dict[str, Any]]) -> Cost:
    """Of a conversation's `Summary.groups`."""
    costs = []
    for row in groups:
        costs.append(
            _cost(space, row["micro_usd"], row["cohort__model"], row["input"], row["cached"], row["output"])
        )
        if row["micro_usd"] is None and row["with_tokens"] < row["turns"]:
            costs.append(Cost())
    return _total(costs)


def cost_of_record(space: Space, record: TurnRecord) -> Cost:
    return Cost(record.cost.usd) if record.cost else cost_of_calls(space, record, record.calls)


def cost_of_calls(space: Space, record: TurnRecord, calls: Iterable[Call]) -> Cost:
    """Each model call at its own model's price."""
    costs = []
    by_model: dict[str, list[Tokens]] = defaultdict(list)
    for call in calls:
        if call.kind == "model" and call.tokens:
            by_model[call.name or record.build.pins.model or ""].append(call.tokens)
        elif call.kind == "model":
            costs.append(Cost())
    for model, used in by_model.items():
        sums = (sum(getattr(tokens, kind) for tokens in used) for kind in ("input", "cached", "output"))
        costs.append(_cost(space, None, model, *sums))
    return _total(costs)


def _cost(space: Space, micro_usd: int | None, model: str, *tokens: int | None) -> Cost:
    if micro_usd is not None:
        return Cost(int(micro_usd) / 1_000_000)
    if None in tokens:
        return Cost()
    usd = estimate_usd(space, model, *(int(count or 0) for count in tokens))
    return Cost(usd, estimated=usd is not None)


def _total(costs: list[Cost]) -> Cost:
    known = [cost.usd for cost in costs if cost.usd is not None]
    if not known:
        return Cost()
    return Cost(sum(known), any(cost.estimated for cost in costs), len(known) < len(costs))

"""How the viewer spells a cost."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from apps.console.numbers import dollars
from apps.measurement.turn_costs import Cost, cost_of_turn
from apps.spaces.models import Space
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.usage import usage_of


@dataclass(frozen=True)
class ShownCost:
    cost: Cost

    @property
    def usd(self) -> float | None:
        return self.cost.usd

    def __str__(self) -> str:
        if self.usd is None:
            return _("unknown")
        places = 2 if self.usd >= 1 or not self.usd else 4 if self.usd >= 0.0001 else 6
        sign = "≥ " if self.cost.partial else "≈ " if self.cost.estimated else ""
        return sign + dollars(self.usd, places)

    @property
    def basis(self) -> str:
        if self.usd is None:
            return _("no tokens or no price")
        if self.cost.partial:
            return _("estimate, partly unknown") if self.cost.estimated else _("reported, partly unknown")
        return _("estimate") if self.cost.estimated else _("as reported")


def cost_of_open_turn(space: Space, opened: OpenTurn) -> ShownCost:
    return ShownCost(cost_of_turn(space, opened.turn, usage_of(opened.frame.record)))

"""Reads the daily totals. No turn is touched, so the cost does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cache, cached_property
from itertools import accumulate
from operator import attrgetter, not_
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet, Sum

from apps.measurement.pricing import Rates, rates_of
from apps.spaces.models import Space
from apps.turns.models import DailyTokens, DailyTotal
from apps.turns.records.usage import Usage
from apps.turns.storage.cohorts import where_blockers
from apps.turns.storage.totals import LATENCY_BOUNDS, LATENCY_COLUMNS, TOKEN_COLUMNS, TOKEN_KEY, TURN_COLUMNS

# What totals can be narrowed and grouped by, and where a cohort has it.
DIMENSIONS = {
    "source": "source_id",
    "agent": "agent",
    "vendor": "source__vendor",
    "channel": "source__channel",
}
_GROUPS = {name: f"cohort__{path}" for name, path in DIMENSIONS.items()} | {"day": "day"}
_TURN_SUMS = {column: Sum(column) for column in TURN_COLUMNS} | {
    "errors": Sum("turns", filter=Q(cohort__flag_set__contains=",error,")),
    "reporting": Sum("turns", filter=Q(cohort__reports_cost=True)),
    "calls_to_price": Sum("model_calls", filter=Q(cohort__reports_cost=False)),
    # At least this many turns recorded neither a cost nor a model call.
    "unmeasured": Sum(
        F("turns") - F("model_calls"), filter=Q(cohort__reports_cost=False, model_calls__lt=F("turns"))
    ),
}

# A sub-turn happens within its outer turn, so these sums are kept apart for sub-turns, as `sub_turns` and so on.
_BY_LEVEL = {"turns", "replayable", "unmeasured", "latency_ms", *LATENCY_COLUMNS}


@dataclass
class Totals:
    """A figure is None when no turn reported what it needs.

    Calls, tokens, cost and errors include those of sub-turns. Everything else is about top-level turns, unless
    there are only sub-turns, as for an agent that other agents call.
    """

    counts: Counter[str] = field(default_factory=Counter)
    estimated_usd: float = 0
    unpriced_models: set[str] = field(default_factory=set)
    # Tokens and their estimate only: turns and reported costs are not counted by model.
    models: dict[str, "Totals"] = field(default_factory=lambda: defaultdict(Totals))

    @classmethod
    def of(cls, parts: Iterable["Totals"]) -> "Totals":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def add(self, part: "Totals") -> None:
        self.counts.update(part.counts)
        self.estimated_usd += part.estimated_usd
        self.unpriced_models |= part.unpriced_models
        for model, used in part.models.items():
            self.models[model].add(used)

    def _of_top_level(self, name: str) -> int:
        return self.counts[name if self.counts["turns"] else f"sub_{name}"]

    @property
    def turns(self) -> int:
        return self._of_top_level("turns")

    @property
    def errors(self) -> int:
        """A turn and its sub-turn that both failed count twice, since totals do not say which belong together."""
        return min(self.counts["errors"], self.turns)

    def per_turn(self, amount: float | None) -> float | None:
        return amount / self.turns if self.turns and amount is not None else None

    @property
    def error_share(self) -> float | None:
        return self.per_turn(self.errors)

    @property
    def replayable_share(self) -> float | None:
        return self.per_turn(self._of_top_level("replayable"))

    @property
    def mean_latency_ms(self) -> float | None:
        timed = sum(self._of_top_level(column) for column in LATENCY_COLUMNS)
        return self._of_top_level("latency_ms") / timed if timed else None

    @property
    def p95_within_ms(self) -> float | None:
        """The first bound that 95% of turns finish within: infinite past the last."""
        running = list(accumulate(self._of_top_level(column) for column in LATENCY_COLUMNS))
        bounds = zip((*LATENCY_BOUNDS, float("inf")), running, strict=True)
        return next((bound for bound, count in bounds if count and count * 100 >= running[-1] * 95), None)

    def _tokens(self, column: str) -> int | None:
        return self.counts[column] if self.counts["calls"] else None

    @property
    def tokens_in(self) -> int | None:
        return self._tokens("tokens_in")

    @property
    def tokens_cached(self) -> int | None:
        return self._tokens("tokens_cached")

    @property
    def tokens_out(self) -> int | None:
        return self._tokens("tokens_out")

    @property
    def tokens(self) -> int | None:
        return self.counts["tokens_in"] + self.counts["tokens_out"] if self.counts["calls"] else None

    @property
    def cost_usd(self) -> float | None:
        """What records reported, plus an estimate for the others. A floor when `cost_is_partial`."""
        known = self.counts["reporting"] or self.counts["priced_calls"]
        return self.counts["cost_micro_usd"] / 1_000_000 + self.estimated_usd if known else None

    @property
    def cost_per_turn_usd(self) -> float | None:
        return self.per_turn(self.cost_usd)

    @property
    def cost_is_estimate(self) -> bool:
        return self.counts["reporting"] < self.counts["turns"] + self.counts["sub_turns"]

    @property
    def unpriced_calls(self) -> int:
        """Model calls that the cost leaves out, for lack of a price or of token counts."""
        return self.counts["calls_to_price"] - self.counts["priced_calls"]

    @property
    def cost_is_partial(self) -> bool:
        # A turn with no model call of its own may have left them all to a sub-turn.
        unmeasured = self.counts["sub_unmeasured"] > 0 or self.counts["unmeasured"] > self.counts["sub_turns"]
        return self.unpriced_calls > 0 or unmeasured or bool(self.unpriced_models)


class Scope:
    """The totals of these sources, narrowed by any of `DIMENSIONS`. Days are UTC, and both ends count."""

    def __init__(self, space: Space, source_ids: Collection[UUID], **narrowed: Any) -> None:
        self.space = space
        self._lookups = {DIMENSIONS[name]: value for name, value in narrowed.items() if value}
        self._lookups["source_id__in"] = source_ids

    def reaching(self, path: str = "") -> Q:
        """Matches the rows in this scope, by their own source and agent or by those at the end of `path`."""
        return Q(**{path + lookup: value for lookup, value in self._lookups.items()})

    def totals(self, since: date, until: date, *by: str) -> dict[tuple[Any, ...], Totals]:
        """`by` names dimensions, or `day`."""
        return self._totals(self._within(since, until), by)

    def busiest(
        self, since: date, until: date, by: str, most: int
    ) -> tuple[dict[Any, Totals], Totals | None]:
        """Returns the totals of the values of a dimension that had the most turns, in that order, and of the rest."""
        within, column = self._within(since, until), _GROUPS[by]
        ranked = DailyTotal.objects.filter(within).values_list(column).annotate(count=Sum("turns"))
        values = [value for value, _count in ranked.order_by("-count", column)[: most + 1]]
        chosen = Q(**{f"{column}__in": values[:most]})
        found = self._totals(within & chosen, (by,))
        rest = self._totals(within & ~chosen, ("source",)) if len(values) > most else None
        return (
            {value: found[value,] for value in values if (value,) in found},
            Totals.of(rest.values()) if rest else None,
        )

    def _within(self, since: date, until: date) -> Q:
        return self.reaching("cohort__") & Q(day__range=(since, until))

    def _totals(self, within: Q, by: tuple[str, ...]) -> dict[tuple[Any, ...], Totals]:
        found: dict[tuple[Any, ...], Totals] = defaultdict(Totals)
        turns = _turn_sums(by).filter(within).annotate(replayable=Sum("turns", filter=self._replayable))
        for row in turns:
            is_sub_turn, *sums = row[len(by) :]
            counts = found[row[: len(by)]].counts
            for name, count in zip((*_TURN_SUMS, "replayable"), sums, strict=True):
                counts[f"sub_{name}" if is_sub_turn and name in _BY_LEVEL else name] += int(count or 0)
        for (key, model, reports_cost, rates), days in self._priced_usage(within, by).items():
            used = _token_totals(model, days, rates, reports_cost=reports_cost)
            found[key].add(used)
            found[key].models[model].add(used)
        return {key: totals for key, totals in found.items() if totals.turns}

    def _priced_usage(self, within: Q, by: tuple[str, ...]) -> dict[tuple[Any, ...], list[Usage]]:
        """Each day's tokens, gathered by their group, their model and the price that it had on that day."""
        gathered = defaultdict(list)
        for row in _token_sums(by).filter(within):
            reports_cost, day, model, *counts = row[len(by) :]
            usage = Usage(model, *map(int, counts))
            rates = rates_of(self.space.measurement.prices, usage, day)
            gathered[row[: len(by)], model, reports_cost, rates].append(usage)
        return gathered

    @cached_property
    def _replayable(self) -> Q:
        """Under the pins required now, as in the turn list."""
        return where_blockers(self.space.cohorts.all(), self.space.recording.required_pins, not_, "cohort__")


def _token_totals(model: str, days: list[Usage], rates: Rates | None, *, reports_cost: bool) -> Totals:
    used = Totals(Counter({column: sum(map(attrgetter(column), days)) for column in TOKEN_COLUMNS}))
    if reports_cost:
        return used
    if rates:
        used.estimated_usd, used.counts["priced_calls"] = sum(map(rates.usd, days)), used.counts["calls"]
    else:
        used.unpriced_models.add(model)
    return used


# These two queries take longer to build than to run, so each is built once, and callers only narrow it.


@cache
def _turn_sums(by: tuple[str, ...]) -> QuerySet[Any]:
    rows = DailyTotal.objects.values_list(*(_GROUPS[name] for name in by), "cohort__is_sub_turn")
    return rows.annotate(**{f"sum_{name}": total for name, total in _TURN_SUMS.items()})


@cache
def _token_sums(by: tuple[str, ...]) -> QuerySet[Any]:
    rows = DailyTokens.objects.filter(calls__gt=0).annotate(priced_on=F("day"))
    groups = (*(_GROUPS[name] for name in by), "cohort__reports_cost", "priced_on", *TOKEN_KEY)
    return rows.values_list(*groups).annotate(*(Sum(column) for column in TOKEN_COLUMNS))

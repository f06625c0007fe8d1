"""Reads the totals. No turn is touched, so the cost does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from operator import add, not_
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet, Sum

from apps.measurement.periods import Period
from apps.measurement.pricing import Rates, rates_of
from apps.spaces.models import Space
from apps.turns.models import DailyTokens, DailyTotal, RecentTokens, RecentTotal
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
_GROUPS = {name: f"cohort__{path}" for name, path in DIMENSIONS.items()}
_TURN_SUMS = {column: Sum(column) for column in TURN_COLUMNS} | {
    "errors": Sum("turns", filter=Q(cohort__flag_set__contains=",error,")),
    "reporting": Sum("turns", filter=Q(cohort__reports_cost=True)),
    "calls_to_price": Sum("model_calls", filter=Q(cohort__reports_cost=False)),
    # At least this many turns recorded neither a cost nor a model call.
    "unmeasured": Sum(
        F("turns") - F("model_calls"), filter=Q(cohort__reports_cost=False, model_calls__lt=F("turns"))
    ),
}
_ALL_SUMS = (*_TURN_SUMS, "replayable")
_COST_SUMS = ("turns", "cost_micro_usd", "reporting", "calls_to_price", "unmeasured")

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

    def add_usage(self, usage: Usage, rates: Rates | None, *, reports_cost: bool) -> None:
        for column in TOKEN_COLUMNS:
            self.counts[column] += getattr(usage, column)
        if reports_cost:
            return
        if rates:
            self.estimated_usd += rates.usd(usage)
            self.counts["priced_calls"] += usage.calls
        else:
            self.unpriced_models.add(usage.model)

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
    def timed_turns(self) -> int:
        return sum(self._of_top_level(column) for column in LATENCY_COLUMNS)

    @property
    def latency_ms(self) -> int:
        return self._of_top_level("latency_ms")

    @property
    def mean_latency_ms(self) -> float | None:
        return self.latency_ms / timed if (timed := self.timed_turns) else None

    def slower_than(self, bound: int) -> int:
        """Returns how many turns took longer than one of `LATENCY_BOUNDS`."""
        return sum(map(self._of_top_level, LATENCY_COLUMNS[LATENCY_BOUNDS.index(bound) + 1 :]))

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
    """The totals of these sources, narrowed by any of `DIMENSIONS`."""

    def __init__(self, space: Space, source_ids: Collection[UUID], **narrowed: Any) -> None:
        self.space = space
        self._lookups = {DIMENSIONS[name]: value for name, value in narrowed.items() if value}
        self._lookups["source_id__in"] = source_ids

    def reaching(self, path: str = "") -> Q:
        """Matches the rows in this scope, by their own source and agent or by those at the end of `path`."""
        return Q(**{path + lookup: value for lookup, value in self._lookups.items()})

    def totals(self, period: Period, *by: str) -> dict[tuple[Any, ...], Totals]:
        """`by` names dimensions. If the period has steps, each key ends with the position of one."""
        return self._totals(period, Q(), by)

    def busiest(self, period: Period, by: str, most: int) -> tuple[dict[Any, Totals], Totals | None]:
        """Returns the totals of the values of a dimension that had the most turns, in that order, and of the rest."""
        column, turns = _GROUPS[by], Counter[Any]()
        for value, _step, (count,) in self._sums(period, Q(), (column,), ("turns",)):
            turns[value[0]] += count
        values = sorted(turns, key=lambda value: (-turns[value], value))
        chosen = Q(**{f"{column}__in": values[:most]})
        found = self._totals(period, chosen, (by,))
        rest = self._totals(period, ~chosen, ("source",)) if len(values) > most else None
        return (
            {value: found[value,] for value in values if (value,) in found},
            Totals.of(rest.values()) if rest else None,
        )

    def counts(self, period: Period, names: tuple[str, ...], *by: str) -> dict[tuple[Any, ...], Totals]:
        """Like `totals`, but quicker, because it adds up only the named counts and prices nothing."""
        return self._counts(period, Q(), by, names)

    def unpriced_models(self, period: Period) -> set[str]:
        """Returns the models that have no price and were called in turns that reported no cost."""
        usage = self._priced_usage(period, Q(), ())
        return {used.model for _key, used, rates, reports_cost in usage if not (reports_cost or rates)}

    def costs(self, period: Period, *by: str) -> dict[tuple[Any, ...], Totals]:
        """Like `totals`, with only what the cost is worked out from."""
        return self._totals(period, Q(), by, _COST_SUMS)

    def _counts(
        self, period: Period, only: Q, by: tuple[str, ...], names: tuple[str, ...]
    ) -> dict[tuple[Any, ...], Totals]:
        found: dict[tuple[Any, ...], Totals] = defaultdict(Totals)
        groups = (*(_GROUPS[name] for name in by), "cohort__is_sub_turn")
        for (*key, is_sub_turn), step, sums in self._sums(period, only, groups, names):
            counts = found[(*key, *step)].counts
            for name, count in zip(names, sums, strict=True):
                counts[f"sub_{name}" if is_sub_turn and name in _BY_LEVEL else name] += count
        return found

    def _totals(
        self, period: Period, only: Q, by: tuple[str, ...], names: tuple[str, ...] = _ALL_SUMS
    ) -> dict[tuple[Any, ...], Totals]:
        found = self._counts(period, only, by, names)
        for key, usage, rates, reports_cost in self._priced_usage(period, only, by):
            found[key].add_usage(usage, rates, reports_cost=reports_cost)
            if names == _ALL_SUMS:
                found[key].models[usage.model].add_usage(usage, rates, reports_cost=reports_cost)
        return {key: totals for key, totals in found.items() if totals.turns}

    def _priced_usage(
        self, period: Period, only: Q, by: tuple[str, ...]
    ) -> Iterator[tuple[tuple[Any, ...], Usage, Rates | None, bool]]:
        """Yields a key, a model's tokens of one day, their price then, and whether their turns reported a cost."""
        groups = (*(_GROUPS[name] for name in by), "cohort__reports_cost", "day", *TOKEN_KEY)
        # Rows are added up before they are priced, because a pending one may take back what another has.
        added: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0] * len(TOKEN_COLUMNS))
        for group, step, sums in self._sums(period, only, groups, TOKEN_COLUMNS):
            added[group, step] = list(map(add, added[group, step], sums))
        known: dict[tuple[Any, ...], Rates | None] = {}
        for ((*key, reports_cost, day, model, input_over), step), sums in added.items():
            if any(sums):
                usage, priced = Usage(model, input_over, *sums), (model, input_over, day)
                if priced not in known:
                    known[priced] = rates_of(self.space.measurement.prices, usage, day)
                yield (*key, *step), usage, known[priced], reports_cost

    def _sums(
        self, period: Period, only: Q, groups: tuple[str, ...], names: tuple[str, ...]
    ) -> Iterator[tuple[tuple[Any, ...], tuple[int, ...], list[int]]]:
        """Yields a group, the position of its step if the period has steps, and its sums. A group may repeat."""
        daily, recent = (DailyTokens, RecentTokens) if names == TOKEN_COLUMNS else (DailyTotal, RecentTotal)
        within = self.reaching("cohort__") & period.condition() & only

        def query(model: Any, condition: Q) -> QuerySet[Any]:
            rows = _grouped(model, groups, period.grain, names).filter(condition)
            return (
                rows.annotate(replayable=Sum("turns", filter=self._replayable))
                if "replayable" in names
                else rows
            )

        rows = query(recent, within) if period.is_recent else query(daily, within)
        if period.is_recent:
            # One statement reads both tables, or a row that is being settled could be missed or counted twice.
            rows = rows.union(query(daily, within & Q(pending=True)), all=True)
        for row in rows:
            step = (period.step_of(*row[len(groups) : len(groups) + 2]),) if period.grain else ()
            yield row[: len(groups)], step, [int(count or 0) for count in row[-len(names) :]]

    @cached_property
    def _replayable(self) -> Q:
        """Under the pins required now, as in the turn list."""
        return where_blockers(self.space.cohorts.all(), self.space.recording.required_pins, not_, "cohort__")


@cache
def _grouped(model: Any, groups: tuple[str, ...], grain: int, names: tuple[str, ...]) -> QuerySet[Any]:
    """These queries take longer to build than to run, so each is built once, and callers only narrow it."""
    columns = {f"group_{place}": F(path) for place, path in enumerate(groups)}
    if grain:
        columns |= {"on": F("day"), "at": F("minute") / grain * grain}  # type: ignore[dict-item]
    sums = {f"sum_{name}": _TURN_SUMS.get(name, Sum(name)) for name in names if name != "replayable"}
    return model.objects.annotate(**columns).values_list(*columns).annotate(**sums)

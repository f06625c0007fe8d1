"""Turns totals into what the overview shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from apps.console.overview import figures
from apps.console.overview.charts import Chart, Series, draw
from apps.console.overview.links import TurnLinks
from apps.console.overview.timeline import Timeline
from apps.console.templatetags.console import duration, known
from apps.measurement.builds import agents_by_step, switches_in
from apps.measurement.totals import Scope, Totals
from apps.replay.changes import pins_changed_by, rollbacks_among

MAX_ROWS = 50
MAX_CHANGES = 20


@dataclass(frozen=True)
class Panel:
    title: str
    figure: str
    remark: str
    # Against the period before, such as "+12%".
    change: str
    chart: Chart
    # The list of the turns that it is about. Empty for someone who may not read turns.
    url: str


class Report:
    def __init__(
        self, scope: Scope, timeline: Timeline, source_names: Mapping[UUID, str], links: TurnLinks | None
    ) -> None:
        self.scope, self.timeline, self._source_names, self._links = scope, timeline, source_names, links
        self._switches = switches_in(scope, timeline.edges[0], timeline.edges[-1])

    @cached_property
    def _both_periods(self) -> list[Totals]:
        period = self.timeline.with_the_period_before
        found = self.scope.totals(period)
        return [found.get((step,)) or Totals() for step in range(len(period.edges) - 1)]

    @cached_property
    def steps(self) -> list[Totals]:
        return self._both_periods[-self.timeline.length :]

    @cached_property
    def whole(self) -> Totals:
        return Totals.of(self.steps)

    @cached_property
    def before(self) -> Totals:
        return Totals.of(self._both_periods[: -self.timeline.length])

    @property
    def axis(self) -> list[str]:
        labels = self.timeline.labels
        return [labels[0], labels[len(labels) // 2], labels[-1]]

    def _link(self, step: int | None = None, **more: str) -> str:
        edges = self.timeline.edges if step is None else self.timeline.edges[step : step + 2]
        return self._links.between(edges[0], edges[-1], **more) if self._links else ""

    def panels(self) -> list[Panel]:
        whole, marks = self.whole, self.marks

        def series(label: str, tone: str, value: Callable[[Totals], float | None]) -> Series:
            return Series(label, tone, [value(totals) for totals in self.steps])

        def chart(spell: Callable[[float | None], str], *lines: Series, **options: Any) -> tuple[Chart, str]:
            only = options.pop("only", {})
            links = [self._link(step, **only) if one.turns else "" for step, one in enumerate(self.steps)]
            return draw(lines, self.timeline.labels, marks, links, spell, **options), self._link(**only)

        def fresh(totals: Totals) -> int | None:
            return totals.tokens_in and max(totals.tokens_in - totals.counts["tokens_cached"], 0)

        calls = {name: known(whole.counts[f"{name}_calls"]) for name in ("model", "tool")}
        cached = whole.counts["tokens_cached"] / whole.tokens_in if whole.tokens_in else None
        return [
            Panel(
                _("Turns"),
                known(whole.turns),
                _("Model calls: %(model)s. Tool calls: %(tool)s.") % calls,
                self._growth("turns"),
                *chart(figures.compact, series(_("Turns"), "main", lambda step: step.turns)),
            ),
            Panel(
                _("Turns with an error"),
                figures.percent(whole.error_share),
                _("Turns: %(turns)s. Failed calls: %(calls)s.")
                % {"turns": known(whole.errors), "calls": known(whole.counts["failed_calls"])},
                self._shift("error_share"),
                *chart(
                    figures.percent,
                    series(_("Errors"), "bad", lambda step: step.error_share),
                    is_line=True,
                    most=1,
                    only={"flag": "error"},
                ),
            ),
            Panel(
                _("Replayable"),
                figures.percent(whole.replayable_share),
                _("Under the pins that are required now."),
                self._shift("replayable_share"),
                *chart(
                    figures.percent,
                    series(_("Replayable"), "good", lambda step: step.replayable_share),
                    is_line=True,
                    ceiling=1,
                    only={"blocker": "none"},
                ),
            ),
            Panel(
                _("Mean latency"),
                duration(whole.mean_latency_ms),
                _("95th percentile: %(bound)s.") % {"bound": figures.p95(whole)},
                self._growth("mean_latency_ms"),
                *chart(duration, series(_("Mean"), "main", lambda step: step.mean_latency_ms), is_line=True),
            ),
            Panel(
                _("Tokens"),
                figures.compact(whole.tokens),
                _("Cached share of input: %(share)s.") % {"share": figures.percent(cached)},
                self._growth("tokens"),
                *chart(
                    figures.compact,
                    series(_("Cached"), "soft", lambda step: step.tokens_cached),
                    series(_("Other input"), "main", fresh),
                    series(_("Output"), "other", lambda step: step.tokens_out),
                ),
            ),
            Panel(
                _("Estimated cost") if whole.cost_is_estimate else _("Reported cost"),
                figures.cost(whole),
                _("For each turn: %(cost)s.") % {"cost": figures.cost(whole, per_turn=True)},
                "" if whole.unpriced_models or self.before.unpriced_models else self._growth("cost_usd"),
                *chart(figures.dollars, series(_("Cost"), "main", lambda step: step.cost_usd)),
            ),
        ]

    def _growth(self, figure: str) -> str:
        now, before = getattr(self.whole, figure), getattr(self.before, figure)
        return f"{figures.change(now / before - 1)}%" if now is not None and before else ""

    def _shift(self, share: str) -> str:
        now, before = getattr(self.whole, share), getattr(self.before, share)
        if now is None or before is None:
            return ""
        return _("%(points)s pt") % {"points": figures.change(now - before, 1)}

    @cached_property
    def marks(self) -> dict[int, str]:
        return {
            step: _("Build changed: %(agents)s") % {"agents": Truncator(", ".join(agents)).chars(300)}
            for step, agents in agents_by_step(self._switches, self.timeline.edges).items()
        }

    def changes(self) -> list[dict[str, Any]]:
        latest = list(self._switches[:MAX_CHANGES])
        rollbacks = rollbacks_among(latest)
        return [
            {
                "switch": switch,
                "rollback": switch in rollbacks,
                "source": self._source_names[switch.source_id],
                "pins": pins_changed_by(switch),
            }
            for switch in latest
        ]

    def breakdown(self, by: str) -> list[dict[str, Any]]:
        """The busiest first, then one row for any that do not fit."""
        found, rest = self.scope.busiest(self.timeline.whole, by, MAX_ROWS)
        rows = [
            {
                "value": str(value),
                "label": self._source_names.get(value, value) or _("Not set"),
                **self._cells(totals),
            }
            for value, totals in found.items()
        ]
        if rest:
            rows.append({"label": _("All others"), **self._cells(rest)})
        return rows

    def by_step(self) -> list[dict[str, Any]]:
        return [
            {"label": label, "url": self._link(step), **self._cells(totals)}
            for step, (label, totals) in enumerate(zip(self.timeline.labels, self.steps, strict=True))
            if totals.turns
        ][::-1]

    def _cells(self, totals: Totals) -> dict[str, list[str]]:
        cells = [
            known(totals.turns),
            figures.percent(totals.error_share),
            figures.percent(totals.replayable_share),
            duration(totals.mean_latency_ms),
            figures.p95(totals),
            figures.compact(totals.tokens),
            figures.cost(totals),
            figures.cost(totals, per_turn=True),
        ]
        if baseline := self.scope.space.measurement.memory_off_cost_per_turn_usd:
            each = None if totals.unpriced_models else totals.cost_per_turn_usd
            floor = "≥ " if totals.cost_is_partial else ""
            cells.append(_("unknown") if each is None else f"{floor}{figures.change(each / baseline - 1)}%")
        return {"cells": cells}

    @property
    def baseline(self) -> str:
        amount = self.scope.space.measurement.memory_off_cost_per_turn_usd
        return figures.dollars(amount) if amount else ""

    def models(self) -> list[dict[str, Any]]:
        found = self.whole.models
        return [
            {
                "name": model or _("Not named"),
                "priced": not totals.unpriced_models,
                "calls": totals.counts["calls"],
                "tokens": figures.compact(totals.tokens),
                "cost": figures.dollars(totals.cost_usd),
            }
            for model, totals in sorted(found.items(), key=lambda pair: -pair[1].counts["calls"])[:MAX_ROWS]
        ]

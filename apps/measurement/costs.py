"""What a turn costs for each source and agent, against the declared cost without memory."""

from datetime import date
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from msgspec import Struct

from apps.core.days import day_of
from apps.core.errors import Invalid, NotFound
from apps.measurement.periods import Period
from apps.measurement.totals import Scope, Totals
from apps.spaces.models import Source, Space

DEFAULT_DAYS = 30


class AgentCost(Struct):
    source_id: UUID
    agent: str
    turns: int
    # Null when nothing can be priced, or when a model that was used has no price.
    cost_per_turn_usd: float | None
    model_calls_per_turn: float | None
    tool_calls_per_turn: float | None
    tokens_in_per_turn: float | None
    tokens_cached_per_turn: float | None
    tokens_out_per_turn: float | None
    memory_off_cost_per_turn_usd: float | None
    difference_usd: float | None
    cost_is_estimate: bool
    unpriced_models: list[str]
    unpriced_model_calls: int


class CostReport(Struct):
    since: date
    until: date
    cost: list[AgentCost]
    # How agents used their context takes a memory engine to know, so these two are always empty.
    group_by: list[str] = []
    buckets: list[dict[str, Any]] = []


def cost_report(
    space: Space,
    sources: QuerySet[Source],
    since: date | None,
    until: date | None,
    *,
    source_id: UUID | None = None,
    channel: str | None = None,
) -> CostReport:
    until = until or day_of(timezone.now())
    since = since or date.fromordinal(max(until.toordinal() - DEFAULT_DAYS + 1, 1))
    if since > until:
        raise Invalid("query.since", "after `until`")
    source_ids = list(sources.values_list("id", flat=True))
    if source_id and source_id not in source_ids:
        raise NotFound("There is no such source in this space.")
    scope = Scope(space, source_ids, source=source_id, channel=channel)
    baseline = space.measurement.memory_off_cost_per_turn_usd
    totals = scope.totals(Period.of_utc_days(since, until), "source", "agent")
    return CostReport(since, until, [_cost(key[0], key[1], totals[key], baseline) for key in sorted(totals)])


def _cost(source_id: UUID, agent: str, totals: Totals, baseline: float | None) -> AgentCost:
    def per_turn(amount: float | None) -> float | None:
        share = totals.per_turn(amount)
        return None if share is None else round(share, 6)

    cost = None if totals.unpriced_models else per_turn(totals.cost_usd)
    return AgentCost(
        source_id=source_id,
        agent=agent,
        turns=totals.turns,
        cost_per_turn_usd=cost,
        model_calls_per_turn=per_turn(totals.counts["model_calls"]),
        tool_calls_per_turn=per_turn(totals.counts["tool_calls"]),
        tokens_in_per_turn=per_turn(totals.tokens_in),
        tokens_cached_per_turn=per_turn(totals.tokens_cached),
        tokens_out_per_turn=per_turn(totals.tokens_out),
        memory_off_cost_per_turn_usd=baseline,
        difference_usd=None if cost is None or baseline is None else round(cost - baseline, 6),
        cost_is_estimate=totals.cost_is_estimate,
        unpriced_models=sorted(totals.unpriced_models),
        unpriced_model_calls=totals.unpriced_calls,
    )

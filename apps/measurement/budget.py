"""What a source has spent so far in one conversation and one task. It is shown, never enforced."""

import logging
from typing import Any
from uuid import UUID

from django.db import DatabaseError
from django.db.models import Count, Sum
from msgspec import Struct

from apps.conversations.selectors import belonging_to, conversation_key, task_key, with_aliases
from apps.measurement.pricing import estimate_usd
from apps.spaces.models import Source
from apps.turns.storage.retention import live_turns

logger = logging.getLogger(__name__)

_COUNTED = ("model_calls", "tool_calls", "tokens_in", "tokens_cached", "tokens_out")


class Use(Struct):
    turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0
    # The protocol has no way to say that this is unknown, so `unpriced_turns` says what it leaves out.
    cost_usd: float = 0
    unpriced_turns: int = 0


class Budget(Struct):
    counted: bool
    conversation: Use | None = None
    case: Use | None = None
    other_agents_turns: int = 0


def budget_of(source: Source, conversation_id: str | None, task_id: str | None) -> Budget:
    space = source.space
    if "turns" not in space.features:
        return Budget(counted=False)
    budget = Budget(counted=True)
    try:
        if conversation_id:
            keys = with_aliases([conversation_key(space, conversation_id)])
            budget.conversation, budget.other_agents_turns = _use(source, keys)
        if task_id:
            budget.case, _others = _use(source, {task_key(space, task_id)})
    except DatabaseError:
        logger.exception("A budget could not be counted.")
        return Budget(counted=False)
    return budget


def _use(source: Source, keys: set[UUID]) -> tuple[Use, int]:
    """The source's own use, and how many turns other sources had."""
    use, others = Use(), 0
    turns = live_turns(source.space).filter(belonging_to(keys))
    groups: Any = turns.values("cohort__source_id", "cohort__model", "cohort__reports_cost")
    sums: list[Sum] = [Sum(name) for name in (*_COUNTED, "cost_micro_usd")]
    for row in groups.annotate(*sums, count=Count("id"), with_tokens=Count("tokens_in")):
        if row["cohort__source_id"] != source.id:
            others += row["count"]
            continue
        use.turns += row["count"]
        counts = {name: int(row[f"{name}__sum"] or 0) for name in _COUNTED}
        for name, count in counts.items():
            setattr(use, name, getattr(use, name) + count)
        if row["cohort__reports_cost"]:
            use.cost_usd += int(row["cost_micro_usd__sum"]) / 1_000_000
            continue
        tokens = counts["tokens_in"], counts["tokens_cached"], counts["tokens_out"]
        estimate = estimate_usd(source.space, row["cohort__model"], *tokens)
        use.cost_usd += estimate or 0
        use.unpriced_turns += row["count"] - (0 if estimate is None else row["with_tokens"])
    use.cost_usd = round(use.cost_usd, 6)
    return use, others

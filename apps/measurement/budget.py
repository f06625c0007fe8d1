"""What a source has spent so far in one conversation and one task. It is shown, never enforced."""

import logging
from uuid import UUID

from django.db import DatabaseError
from msgspec import UNSET, Struct, UnsetType

from apps.conversations.selectors import belonging_to, conversation_key, task_key, with_aliases
from apps.measurement.turn_costs import COST_COLUMNS, cost_of_turn, without_wrappers
from apps.spaces.models import Source
from apps.turns.queries.usage import usage_by_row
from apps.turns.storage.retention import live_turns

logger = logging.getLogger(__name__)


class Use(Struct):
    turns: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tokens_in: int = 0
    tokens_cached: int = 0
    tokens_out: int = 0
    # The protocol has no way to say that this is unknown, so `unpriced_turns` counts the turns
    # that it leaves out, in whole or in part.
    cost_usd: float = 0
    unpriced_turns: int = 0


class PackCost(Struct):
    """In estimated tokens."""

    total: int
    sections: dict[str, int]


class Budget(Struct):
    counted: bool
    conversation: Use | None = None
    case: Use | None = None
    other_agents_turns: int = 0
    pack: PackCost | UnsetType = UNSET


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
    space = source.space
    turns = live_turns(space).filter(belonging_to(keys))
    rows = list(turns.values_list(*COST_COLUMNS, "tool_calls", "cohort__source_id", named=True))
    own = [turn for turn in rows if turn.cohort__source_id == source.id]
    ids = {turn.turn_id for turn in own}
    use, usage = Use(turns=sum(turn.parent_turn_id not in ids for turn in own)), usage_by_row(space, own)
    for turn in own:
        use.model_calls += turn.model_calls
        use.tool_calls += turn.tool_calls
        for used in usage[turn.id]:
            use.tokens_in += used.tokens_in
            use.tokens_cached += used.tokens_cached
            use.tokens_out += used.tokens_out
    for turn in without_wrappers(own):
        cost = cost_of_turn(space, turn, usage[turn.id])
        use.cost_usd += cost.usd or 0
        use.unpriced_turns += cost.usd is None or cost.partial
    use.cost_usd = round(use.cost_usd, 6)
    return use, len(rows) - len(own)

"""A runner plays a turn by calling the agent once, so the turns opened inside it are played along with it."""

from collections.abc import Iterable, Sequence

from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.retention import live_turns

# Senders choose these links, so the walk needs an end of its own.
_MOST_LEVELS, _MOST_SUB_TURNS = 8, 5000


def sub_turns_of(space: Space, turns: Iterable[Turn]) -> dict[str, list[Turn]]:
    """By turn id, the turns opened inside it at any depth: outer ones first, then by time."""
    found: dict[str, list[Turn]] = {turn.turn_id: [] for turn in turns}
    # By the id of each turn of one level, the outermost turn that it is inside.
    level = {turn_id: turn_id for turn_id in found}
    for _depth in range(_MOST_LEVELS):
        # The second condition is the one that the partial index has.
        rows = live_turns(space).filter(parent_turn_id__in=level, parent_turn_id__gt="")
        children = sorted(rows[:_MOST_SUB_TURNS], key=lambda child: (child.started_at, child.id))
        level = {
            child.turn_id: level[child.parent_turn_id]
            for child in children
            if child.turn_id != level[child.parent_turn_id]
        }
        if not level:
            break
        for child in children:
            if child.turn_id in level:
                found[level[child.turn_id]].append(child)
    return found


def rows_with_sub_turns(space: Space, turns: Sequence[Turn]) -> list[int]:
    inner = sub_turns_of(space, turns)
    return [one.id for turn in turns for one in (turn, *inner[turn.turn_id])]

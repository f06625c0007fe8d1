"""A turn's family is the outermost turn around it, with all the sub-turns inside that one.

Together they are one run of the agent. No part of it can be understood or replayed alone, so it is kept whole.
"""

from collections.abc import Iterator
from datetime import datetime

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.lookups import IsNull

from apps.core.chunks import in_chunks
from apps.spaces.models import Space
from apps.turns.models import Turn

# Senders choose these links, so the walk needs an end of its own.
_MOST_STEPS, _MOST_RELATIVES = 16, 5000
# The sample takes whole conversations, and a scenario keeps the sub-turns that it plays.
_SHARED_REASONS = (Turn.KeptReason.FLAG, Turn.KeptReason.PROMOTION, Turn.KeptReason.FAMILY)
_LINKS = ("id", "turn_id", "parent_turn_id")


def relatives_of(turns: QuerySet[Turn], *, among: QuerySet[Turn]) -> list[int]:
    """The row ids of the other turns in these turns' families."""
    level = set(turns.values_list(*_LINKS))
    given, seen = set(level), set(level)
    for _step in range(_MOST_STEPS):
        level = set(_one_step_from(level, among)) - seen
        seen |= level
        if not level or len(seen) - len(given) >= _MOST_RELATIVES:
            break
    return sorted(row_id for row_id, *_links in seen - given)[:_MOST_RELATIVES]


def kept_without_family(space: Space, since: datetime) -> list[int]:
    """The row ids of the turns kept since then whose outer turn, or one of whose sub-turns, is not kept."""
    kept = space.turns.filter(kept_since__gt=since, kept_reason__in=_SHARED_REASONS)
    # `kept_at` has no index, so the database has to look these turns up by their links.
    return _with_a_relative(kept, among=space.turns.filter(kept_at=None))


def complaints_without_family(space: Space, since: datetime) -> list[int]:
    """The same for turns promoted as complaints, whose relatives must stay as long as they do."""
    complaints = space.turns.filter(complaint_at__gt=since, kept_since__isnull=False)
    return _with_a_relative(complaints, among=space.turns.filter(complaint_at=None))


def _with_a_relative(kept: QuerySet[Turn], *, among: QuerySet[Turn]) -> list[int]:
    outer = among.filter(turn_id=OuterRef("parent_turn_id"))
    inner = among.filter(parent_turn_id=OuterRef("turn_id"), parent_turn_id__gt="")
    found = (kept.filter(_finds_one(outer), parent_turn_id__gt=""), kept.filter(_finds_one(inner)))
    return sorted({row_id for turns in found for row_id in turns.values_list("id", flat=True)})


def _finds_one(turns: QuerySet[Turn]) -> IsNull:
    """PostgreSQL makes a join of `Exists`. For a space that its statistics do not know yet, that compares all pairs."""
    return IsNull(Subquery(turns.values("id")[:1]), False)


def _one_step_from(turns: set[tuple[int, str, str]], among: QuerySet[Turn]) -> Iterator[tuple[int, str, str]]:
    for chunk in in_chunks(turns):
        outer = among.filter(turn_id__in={parent for _row, _own, parent in chunk if parent})
        # The second condition is the one that the partial index has.
        inner = among.filter(parent_turn_id__in=[own for _row, own, _parent in chunk], parent_turn_id__gt="")
        yield from outer.values_list(*_LINKS)
        yield from inner.values_list(*_LINKS)[:_MOST_RELATIVES]

"""Lists the turns that a search has to look at, newest first, without going through the whole space.

A few leads are fetched by their ids. With many, the list itself is walked, leaving out the times that have none.
"""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import numpy as np
from django.db.models import QuerySet

from apps.conversations.selectors import with_aliases
from apps.core.chunks import in_chunks
from apps.core.db.paging import after
from apps.search.finder import Finder
from apps.search.lookup import Candidates
from apps.search.owners import LONGEST_WAIT
from apps.search.tables import MESSAGES, TURNS, Table
from apps.search.terms import Array
from apps.turns.models import Turn
from apps.turns.queries.listing import NEWEST_FIRST, Position

FEW_TURNS, FEW_MESSAGES = 5000, 1500
_FIRST_STEP, _LONGEST_STEP = 200, 3200
_ALWAYS = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC))


def positions(finder: Finder, turns: QuerySet[Turn], cursor: str | None) -> Iterator[Position]:
    """Among `turns` past the cursor, every one that can match, and some that cannot."""
    turns = after(turns, NEWEST_FIRST, cursor)
    own, said = finder.leads()
    listed: list[Position] = []
    periods = []

    if len(own) > FEW_TURNS:
        periods += [(one.earliest, one.latest) for one in _segments_with(finder.turns, own)]
        own = own[:0]
    if len(said) > FEW_MESSAGES:
        periods += [(_ALWAYS[0], one.latest + LONGEST_WAIT) for one in _segments_with(finder.messages, said)]
        said = said[:0]
    row_ids = leads_in(finder, TURNS, finder.turns, own, "id")
    owners = leads_in(finder, MESSAGES, finder.messages, said, "conversation_id", "task_id")
    if row_ids is None or owners is None:
        periods = [_ALWAYS]
    else:
        for chunk in in_chunks(row_ids):
            listed += _fetch(turns.filter(id__in=chunk).order_by())
        for keys in in_chunks(with_aliases(owners)):
            listed += _fetch(turns.filter(conversation_id__in=keys).order_by())

    if periods and turns.order_by()[: FEW_TURNS + 1].count() <= FEW_TURNS:
        # The filter is the narrower of the two, and in order of time its few turns may be far apart.
        listed, periods = _fetch(turns.order_by()), []
    both = heapq.merge(sorted(listed, reverse=True), _walk(turns, periods), reverse=True)
    return (position for position, _repeats in groupby(both))


def leads_in(
    finder: Finder, table: Table, found: Candidates, numbers: Array, *columns: str
) -> set[Any] | None:
    """The cells of these rows and of those that the index does not know, or None if it is too far behind."""
    unindexed = [
        list(rows.values_list(*columns)[: FEW_TURNS + 1])
        for rows in table.beyond(finder.space, found.through)
    ]
    if sum(map(len, unindexed)) + len(found.unknown) > FEW_TURNS:
        return None
    wanted = [*numbers.tolist(), *found.unknown.tolist()]
    if columns == (table.number,):
        indexed: list[Any] = [[wanted]]
    else:
        indexed = [rows.values_list(*columns).distinct() for rows in table.numbered(finder.space, wanted)]
    return {cell for rows in [*unindexed, *indexed] for row in rows for cell in row if cell}


def _segments_with(found: Candidates, numbers: Array) -> list[Any]:
    counts = np.diff(numbers.searchsorted([one.through for one in found.segments], "right"), prepend=0)
    return [one for one, count in zip(found.segments, counts, strict=True) if count]


def _walk(turns: QuerySet[Turn], periods: list[tuple[datetime, datetime]]) -> Iterator[Position]:
    rest, step = turns, _FIRST_STEP
    while periods:
        latest = max(end for _start, end in periods)
        some = _fetch((rest if latest == _ALWAYS[1] else rest.filter(started_at__lte=latest))[:step])
        yield from some
        if len(some) < step:
            return
        rest, step = after(turns, NEWEST_FIRST, some[-1].cursor), min(2 * step, _LONGEST_STEP)
        periods = [(start, end) for start, end in periods if start <= some[-1].started_at]


def _fetch(turns: QuerySet[Turn]) -> list[Position]:
    return list(map(Position._make, turns.values_list(*Position._fields)))

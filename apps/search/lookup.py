"""Asks the index which rows may have some terms. It can name too many, and never leaves one out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import FilteredRelation, Q

from apps.conversations.models import ChangedRows
from apps.core.crypto.vault import Unreadable, Vault
from apps.search import segments
from apps.search.indexing import discard
from apps.search.models import Segment
from apps.search.tables import Table
from apps.search.terms import Array, Term, hash_of
from apps.spaces.models import Space

_NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Candidates:
    # For each list of terms that was asked for, the ascending numbers of the rows that have all of them.
    having: list[Array]
    # The index knows nothing of these rows, because they changed or are damaged, nor of those past `through`.
    unknown: Array
    through: int
    segments: list[Segment]

    def may_have(self, numbers: Array) -> Array:
        """Whether each of these rows may have each list of terms, as a table with a line for each row."""
        unknown = (numbers > self.through) | _among(numbers, self.unknown)
        return np.stack([unknown | _among(numbers, having) for having in self.having], axis=1)


def look_up(space: Space, table: Table, wanted: Sequence[Sequence[Term]]) -> Candidates:
    """An empty list of terms is one that every row has."""
    # The notes are read first. One that is gone by then has already had its segment rewritten.
    notes = ChangedRows.objects.filter(space=space, kind=table.kind).values_list("rows", flat=True)
    unknown = set(chain.from_iterable(notes))
    hashes = [[hash_of(space.vault, term) for term in terms] for terms in wanted]
    through, read, found = 0, [], []
    for segment, blocks in _segments(space, table, {segments.block_of(one) for one in chain(*hashes)}):
        if segment.after != through:
            break
        try:
            found.append(_rows_having(space.vault, segment, hashes, blocks))
        except Unreadable:
            discard(segment)
            break
        through = segment.through
        unknown.update(segment.unread)
        read.append(segment)
    having = [np.concatenate([_NONE, *(rows[place] for rows in found)]) for place in range(len(wanted))]
    return Candidates(having, np.array(sorted(unknown), np.int64), through, read)


def ids_that_may_have(space: Space, table: Table, any_of: Sequence[Sequence[Term]]) -> list[Any]:
    """The primary keys of the rows that may have all the terms of any one list, expired rows included."""
    found = look_up(space, table, any_of)
    numbers = np.unique(np.concatenate([found.unknown, *found.having])).tolist()
    sets = chain(table.numbered(space, numbers), table.beyond(space, found.through))
    # A message that is given its number meanwhile is in two of the sets.
    return list(dict.fromkeys(key for rows in sets for key in rows.values_list("id", flat=True)))


def _segments(space: Space, table: Table, numbers: set[int]) -> list[tuple[Segment, dict[int, bytes]]]:
    """Reads them with their blocks in one query, since the job may replace a segment at any moment."""
    stored = Segment.objects.filter(space=space, kind=table.kind, format=segments.FORMAT)
    with_blocks = stored.annotate(
        block=FilteredRelation("blocks", condition=Q(blocks__number__in=[-1, *numbers]))
    )
    columns = [field.attname for field in Segment._meta.concrete_fields]
    by_id: dict[UUID, Segment] = {}
    blocks: dict[UUID, dict[int, bytes]] = defaultdict(dict)
    for number, payload, *cells in with_blocks.values_list("block__number", "block__payload", *columns):
        if cells[0] not in by_id:
            by_id[cells[0]] = Segment(*cells)
        blocks[cells[0]][number] = payload
    return [(one, blocks[one.id]) for one in sorted(by_id.values(), key=lambda segment: segment.after)]


def _rows_having(
    vault: Vault, segment: Segment, hashes: list[list[int]], blocks: Mapping[int, bytes]
) -> list[Array]:
    def with_all(term_hashes: list[int]) -> Array:
        positions = np.arange(segment.size)
        for one in term_hashes:
            if len(positions):
                found = segments.positions_with(vault, segment, one, blocks.get(segments.block_of(one)))
                positions = found if len(positions) == segment.size else found[_among(found, positions)]
        return positions

    found = list(map(with_all, hashes))
    rows = segments.rows_of(vault, segment) if any(map(len, found)) else _NONE
    return [rows.take(positions) for positions in found]


def in_all(sets: Sequence[Array]) -> Array:
    return reduce(lambda few, many: few[np.isin(few, many, assume_unique=True)], sorted(sets, key=len))


def _among(numbers: Array, ascending: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(numbers), bool)
    return ascending[np.minimum(ascending.searchsorted(numbers), len(ascending) - 1)] == numbers

"""The stored form of a segment.

A posting says that a row has a term. It is one number: the term's hash, then the row's position in the segment.
The sorted postings are cut into blocks by the first bits of the hash, so a lookup reads one block a segment.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from apps.core.chunks import in_weighed_chunks
from apps.core.crypto.vault import Unreadable, Vault
from apps.core.db import bulk
from apps.search.models import Block, Segment
from apps.search.tables import Row, Table
from apps.search.terms import HASH_BITS, Array, terms_in
from apps.spaces.models import Space

# Raise it when the terms or their stored form change. Segments of another format are ignored and built again.
FORMAT = 1

_ROW_BITS, _BITS_IN_BLOCK = 12, 32
_POSITION = np.uint64(2**_ROW_BITS - 1)
BLOCKS = 2 ** (HASH_BITS + _ROW_BITS - _BITS_IN_BLOCK)
MOST_ROWS = 2**_ROW_BITS
# A segment of large turns ends sooner, so that rewriting one stays quick.
MOST_POSTINGS = 2_000_000
# This much text is cut into terms at once, which keeps the arrays in the processor's cache.
_BYTES_AT_ONCE = 800_000


@dataclass
class Contents:
    """A segment in memory."""

    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))
    postings: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    unread: list[int] = field(default_factory=list)
    # No row's date is outside the range of these.
    dates: list[datetime] = field(default_factory=list)

    def without(self, numbers: Sequence[int]) -> "Contents":
        stays = ~np.isin(self.rows, numbers)
        left = self.postings[stays[self.postings & _POSITION]]
        unread = sorted(set(self.unread).difference(numbers))
        return Contents(self.rows[stays], _moved(left, np.cumsum(stays) - 1), unread, self.dates)


def contents_of(vault: Vault, rows: Iterable[Row]) -> Iterable[Contents]:
    """Indexes the rows, a few at a time."""
    for few in in_weighed_chunks(
        rows, lambda row: len(row.text or b""), size=MOST_ROWS, weight=_BYTES_AT_ONCE
    ):
        found = terms_in(vault, [row.text or b"" for row in few])
        postings = np.sort(np.concatenate([hashes << _ROW_BITS | positions for hashes, positions in found]))
        yield Contents(
            np.array([row.number for row in few], np.int64),
            np.concatenate([postings[:1], postings[1:][postings[1:] != postings[:-1]]]),
            [row.number for row in few if row.text is None],
            [bound(row.dated for row in few) for bound in (min, max)],
        )


def merged(parts: Iterable[Contents]) -> Contents:
    """Together, the parts have at most `MOST_ROWS` rows, and no row twice."""
    parts = [Contents(), *parts]
    rows = np.sort(np.concatenate([part.rows for part in parts]))
    postings = np.concatenate([_moved(part.postings, np.searchsorted(rows, part.rows)) for part in parts])
    postings.sort()
    unread = [number for part in parts for number in part.unread]
    return Contents(rows, postings, unread, [date for part in parts for date in part.dates])


def _moved(postings: Array, new_positions: Array) -> Array:
    return postings & ~_POSITION | new_positions.astype(np.uint64)[(postings & _POSITION).astype(np.intp)]


def encrypted(
    space: Space, table: Table, after: int, through: int, contents: Contents
) -> tuple[Segment, list[bulk.Row]]:
    """A new segment and its blocks, which are not saved yet."""
    segment = Segment(
        space=space,
        kind=table.kind,
        format=FORMAT,
        after=after,
        through=through,
        size=len(contents.rows),
        postings=len(contents.postings),
        earliest=min(contents.dates, default=None),
        latest=max(contents.dates, default=None),
        unread=contents.unread,
    )
    vault = space.vault
    segment.rows = vault.encrypt(_packed(contents.rows.astype("<i8")), _place(segment, "rows"))
    cuts = np.searchsorted(contents.postings, np.arange(1, BLOCKS, dtype=np.uint64) << _BITS_IN_BLOCK)
    return segment, [
        {
            "segment_id": segment.id,
            "number": number,
            "payload": vault.encrypt(_packed(part), _place(segment, number)),
        }
        for number, part in enumerate(np.split(contents.postings.astype("<u4"), cuts))
    ]


def load(vault: Vault, segment: Segment) -> Contents:
    """Raises `Unreadable` if a part of it was altered or is gone."""
    blocks = dict(Block.objects.filter(segment=segment).values_list("number", "payload"))
    postings = [
        _open_block(vault, segment, number, blocks.get(number)).astype(np.uint64) | number << _BITS_IN_BLOCK
        for number in range(BLOCKS)
    ]
    dates = [date for date in (segment.earliest, segment.latest) if date]
    return Contents(rows_of(vault, segment), np.concatenate(postings), segment.unread, dates)


def rows_of(vault: Vault, segment: Segment) -> Array:
    return _unpacked(vault.decrypt(segment.rows, _place(segment, "rows")), "<i8")


def block_of(term_hash: int) -> int:
    return term_hash << _ROW_BITS >> _BITS_IN_BLOCK


def positions_with(vault: Vault, segment: Segment, term_hash: int, payload: bytes | None) -> Array:
    """The positions of the segment's rows that have this term. `payload` is that of the term's block."""
    postings = _open_block(vault, segment, block_of(term_hash), payload)
    first = np.uint32((term_hash << _ROW_BITS) % 2**_BITS_IN_BLOCK)
    last = first | np.uint32(_POSITION)
    return postings[postings.searchsorted(first) : postings.searchsorted(last, "right")] - first


def _open_block(vault: Vault, segment: Segment, number: int, payload: bytes | memoryview | None) -> Array:
    if payload is None:
        raise Unreadable
    return _unpacked(vault.decrypt(payload, _place(segment, number)), "<u4")


def _place(segment: Segment, part: int | str) -> str:
    return f"search:{segment.id}:{segment.kind}:{segment.after}:{segment.through}:{part}"


def _packed(ascending: Array) -> bytes:
    """The differences, with all their first bytes together, then their second. That compresses much better."""
    differences = ascending.copy()
    differences[1:] -= ascending[:-1]
    return differences.view(np.uint8).reshape(-1, ascending.itemsize).T.tobytes()


def _unpacked(packed: bytes, dtype: str) -> Array:
    width = np.dtype(dtype).itemsize
    planes = np.frombuffer(packed, np.uint8).reshape(width, len(packed) // width)
    differences = np.empty(planes.shape[::-1], np.uint8)
    for place in range(width):
        differences[:, place] = planes[place]
    return differences.view(dtype).ravel().cumsum(dtype=dtype)

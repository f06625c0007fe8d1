"""Keeps the index up to date: adds new rows, takes out the words of changed ones, and merges small segments."""

import fcntl
import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Max, Q, QuerySet

from apps.conversations.models import ChangedRows, Message
from apps.core.crypto.vault import Unreadable
from apps.core.db import bulk
from apps.core.db.locks import lock, lock_content, outwait_content_lock
from apps.search import segments
from apps.search.models import Block, Segment
from apps.search.segments import MOST_POSTINGS, MOST_ROWS, Contents, contents_of, merged
from apps.search.tables import MESSAGES, TURNS, Table
from apps.spaces.models import Space
from apps.turns.models import Turn

logger = logging.getLogger(__name__)

# A search reads fewer new rows than this quickly, so they can wait for more.
WORTH_A_SEGMENT = 1000
# Row ids are shared between spaces. A quiet space's index moves on once the others have added this many turns,
# or finding its own new ones would take longer and longer.
_LONGEST_LAG = 20_000
_NOTES_AT_ONCE = 500


def update_all(*, least: int = WORTH_A_SEGMENT) -> None:
    """Indexes where at least `least` rows wait. The spaces take turns, so that a backlog holds up no other."""
    busy = [(space, table) for space in Space.objects.all() for table in (TURNS, MESSAGES)]
    while busy:
        busy = [(space, table) for space, table in busy if _step(space, table, least)]


def forget_changed(space: Space) -> None:
    """Takes out the old words of every row that was changed or deleted so far. Call it with no lock held."""
    for table in TURNS, MESSAGES:
        newest = _notes(space, table).aggregate(id=Max("id"))["id"] or 0
        while _notes(space, table).filter(id__lte=newest).exists():
            with _sole_writer(space):
                _Index(space, table).refresh()


def _step(space: Space, table: Table, least: int) -> bool:
    """Says whether there may be a backlog. The few rows that arrive meanwhile are none, or it would never end."""
    # This waits for intake, so it comes before the index's own lock, which erasures wait for.
    horizon = _turn_horizon(space, least) if table is TURNS else _message_horizon(space, least)
    if not (horizon or _notes(space, table).exists()):
        return False
    with _sole_writer(space):
        index = _Index(space, table)
        index.refresh()
        before = index.through
        index.extend(horizon)
        index.merge()
    return index.through < horizon or horizon - before >= WORTH_A_SEGMENT


def _turn_horizon(space: Space, least: int) -> int:
    """The id up to which turns can be indexed, or 0 if too few wait."""
    newest, through = Turn.objects.aggregate(id=Max("id"))["id"] or 0, indexed_through(space, TURNS)
    if newest - through < _LONGEST_LAG and space.turns.filter(id__gt=through)[:least].count() < least:
        return 0
    # Batches commit out of order. After this, none that took an id up to `newest` is still open.
    outwait_content_lock(space.id)
    return newest


def _message_horizon(space: Space, least: int) -> int:
    """Numbers the new messages, and returns the highest number, or 0 if too few wait."""
    through = indexed_through(space, MESSAGES)
    if sum(rows[:least].count() for rows in MESSAGES.beyond(space, through)) < least:
        return 0
    with transaction.atomic():
        lock_content(space.id, shared=True)
        lock(f"message numbers:{space.id}")
        highest = space.messages.aggregate(number=Max("number"))["number"] or 0
        last = max(highest, indexed_through(space, MESSAGES))
        # A message that intake is changing gets its number next time.
        waiting = space.messages.filter(number=None).select_for_update(skip_locked=True, no_key=True)
        new = list(waiting.values_list("id", flat=True)[:MOST_ROWS])
        bulk.set_each(Message, "number", {key: last + place for place, key in enumerate(new, start=1)})
    return last + len(new)


def indexed_through(space: Space, table: Table) -> int:
    """The number up to which the segments follow each other without a gap."""
    ranges = dict(
        Segment.objects.filter(space=space, kind=table.kind, format=segments.FORMAT).values_list(
            "after", "through"
        )
    )
    through = 0
    while through in ranges:
        through = ranges.pop(through)
    return through


def _notes(space: Space, table: Table) -> QuerySet[ChangedRows]:
    return ChangedRows.objects.filter(space=space, kind=table.kind)


@contextmanager
def _sole_writer(space: Space) -> Iterator[None]:
    """Without it, a segment that was built from a row could be saved after that row's erasure had finished."""
    if connection.vendor == "postgresql":
        with transaction.atomic():
            lock(f"search:{space.id}")
            yield
    else:
        # A transaction on SQLite would keep intake waiting while the rows are read.
        with (settings.DATA_DIR / "search.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def discard(segment: Segment) -> None:
    """Deletes a damaged segment. Searches read its rows and all later ones until the job has indexed them again."""
    logger.error("%s is damaged, and will be built again.", segment)
    Segment.objects.filter(id=segment.id).delete()


class _Index:
    """One table's segments, for the sole writer."""

    def __init__(self, space: Space, table: Table) -> None:
        self._space, self._table = space, table
        self._load()

    def _load(self) -> None:
        stored = Segment.objects.filter(space=self._space, kind=self._table.kind)
        stored.filter(
            ~Q(format=segments.FORMAT) | Q(after__gte=indexed_through(self._space, self._table))
        ).delete()
        self._segments = list(stored.defer("rows").order_by("after"))

    @property
    def through(self) -> int:
        return self._segments[-1].through if self._segments else 0

    def refresh(self) -> None:
        """Rewrites the segments that have a changed row."""
        notes = dict(
            _notes(self._space, self._table).order_by("id").values_list("id", "rows")[:_NOTES_AT_ONCE]
        )
        ends, changed = [segment.through for segment in self._segments], defaultdict(list)
        for number in {number for rows in notes.values() for number in rows}:
            changed[bisect_left(ends, number)].append(number)
        for segment in [self._segments[place] for place in sorted(changed) if place < len(ends)]:
            numbers = changed[bisect_left(ends, segment.through)]
            if segment in self._segments and (old := self._open(segment)):
                found = self._table.numbered(self._space, numbers)
                new = self._contents_of(
                    dict(pair for rows in found for pair in rows.values_list(self._table.number, "id"))
                )
                self._replace([segment], segment.after, segment.through, merged([old.without(numbers), *new]))
        ChangedRows.objects.filter(id__in=notes).delete()

    def extend(self, horizon: int) -> None:
        """Adds one segment, of rows whose numbers are at most `horizon`."""
        table, after = self._table, self.through
        if horizon <= after:
            return
        waiting = table.between(self._space, after + 1, horizon)
        ids = dict(waiting.values_list(table.number, "id")[:MOST_ROWS])
        parts: list[Contents] = []
        through = horizon if len(ids) < MOST_ROWS else max(ids)
        for part in self._contents_of(ids):
            parts.append(part)
            if sum(len(one.postings) for one in parts) > MOST_POSTINGS:
                through = int(part.rows[-1])
                break
        self._replace([], after, through, merged(parts))

    def merge(self) -> None:
        """Joins neighbours that fit in one segment. A large one waits for a neighbour of about its own size."""
        while pair := next(filter(_worth_merging, pairwise(self._segments)), None):
            if (older := self._open(pair[0])) and (newer := self._open(pair[1])):
                self._replace(pair, pair[0].after, pair[1].through, merged([older, newer]))

    def _contents_of(self, ids: dict[int, Any]) -> Iterable[Contents]:
        """Takes ids by number. A message that was stored again since has lost its number, and is indexed later."""
        rows = self._table.read(self._space, ids.values())
        return contents_of(self._space.vault, (row for row in rows if row.number in ids))

    def _open(self, segment: Segment) -> Contents | None:
        try:
            return segments.load(self._space.vault, segment)
        except (Unreadable, Segment.DoesNotExist):
            discard(segment)
            self._load()
            return None

    def _replace(self, old: Sequence[Segment], after: int, through: int, contents: Contents) -> None:
        new, blocks = segments.encrypted(self._space, self._table, after, through, contents)
        with transaction.atomic():
            Segment.objects.filter(id__in=[segment.id for segment in old]).delete()
            new.save(force_insert=True)
            bulk.copy_in(Block, blocks)
        others = [segment for segment in self._segments if segment not in old]
        self._segments = sorted([*others, new], key=lambda segment: segment.after)


def _worth_merging(pair: tuple[Segment, Segment]) -> bool:
    older, newer = pair
    fits = older.size + newer.size <= MOST_ROWS and older.postings + newer.postings <= MOST_POSTINGS
    return fits and older.size <= 2 * newer.size

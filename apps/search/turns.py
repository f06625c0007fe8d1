"""Finds turns by text. A turn matches when each part of the query is in its record or in one of its messages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, islice
from typing import Any
from uuid import UUID

import numpy as np

from apps.audit.actors import Actor
from apps.conversations.selectors import alias_groups
from apps.core.chunks import in_chunks
from apps.search.finder import Finder, Possible
from apps.search.matching import Found
from apps.search.owners import Owners, Timing
from apps.search.results import Results, Step, collect
from apps.search.terms import Array
from apps.search.walking import positions
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.listing import Position
from apps.turns.queries.reading import record_read
from apps.turns.queries.search import TurnFilter, matching_turns
from apps.turns.storage.retention import live_turns

# The index is asked about up to so many turns at once, and so many are decrypted between looks at the clock.
_FIRST_SIFTED, _MOST_SIFTED, _OPENED_AT_ONCE = 200, 1600, 64


def find_turns(
    space: Space, text: str, wanted: TurnFilter, cursor: str | None = None, limit: int = 50, *, actor: Actor
) -> Results[Turn]:
    """Newest first. Its receipt names the turns that were found, and says nothing of the text."""
    finder = Finder(space, text)
    walked = positions(finder, matching_turns(space, wanted), cursor)
    results: Results[Any] = collect(finder, _Sieve(finder).steps(walked), limit)
    excerpts = dict(zip(results.items, results.excerpts, strict=True))
    turns = live_turns(space).filter(id__in=excerpts).select_related("cohort")
    results.items = sorted(turns, key=lambda turn: (turn.started_at, turn.id), reverse=True)
    results.excerpts = [excerpts[turn.id] for turn in results.items]
    record_read(space, "turns.searched_text", results.items, actor=actor)
    return results


class _Sieve:
    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        # The least of a conversation's aliases stands for it in the rest of these.
        self._group: dict[UUID, UUID] = {}
        self._aliases: dict[UUID, set[UUID]] = {}
        self._unread: dict[UUID, dict[UUID, Possible]] = {}
        self._may_say: dict[UUID, Array] = {}
        self._owners: dict[UUID, Owners] = {}
        # By turn, what its messages have.
        self._said: dict[int, Found] = defaultdict(Found)

    def steps(self, walked: Iterator[Position]) -> Iterator[Step[int]]:
        size = _FIRST_SIFTED
        while some := list(islice(walked, size)):
            chunks = list(in_chunks(self._possible(some), _OPENED_AT_ONCE)) or [[]]
            for chunk in chunks:
                last = some[-1] if chunk is chunks[-1] else chunk[-1]
                yield Step(last.cursor, last.started_at, partial(self._confirm, chunk))
            size = min(2 * size, _MOST_SIFTED)

    def _possible(self, some: Sequence[Position]) -> list[Position]:
        """The turns of which the index cannot rule out a match."""
        groups = alias_groups({one.conversation_id for one in some} - self._group.keys())
        new = {alias: min(aliases) for alias, aliases in groups.items()}
        self._group |= new
        for key, messages in self._finder.possible_messages(new).items():
            self._aliases[key], self._unread[key] = groups[key], messages
            self._may_say[key] = np.any([message.parts for message in messages.values()], axis=0)
        may_have = self._finder.turns.may_have(np.array([one.id for one in some]))
        for line, one in enumerate(some):
            if (key := self._group[one.conversation_id]) in self._may_say:
                may_have[line] |= self._may_say[key]
        return list(compress(some, map(all, may_have.tolist())))

    def _confirm(self, some: Sequence[Position]) -> list[tuple[int, str, Found]]:
        finder = self._finder
        self._read_messages(some)
        found = {one.id: self._said.pop(one.id, Found()) for one in some}
        lacking = {row: set(range(len(finder.parts))) - found[row].parts for row in found}
        may_have = dict(zip(found, finder.turns.may_have(np.array(list(found))), strict=True))
        hints = finder.hints_in_turns(
            [row for row in found if lacking[row] and may_have[row][list(lacking[row])].all()]
        )
        finder.read_turns({row: found[row] for row in hints if lacking[row] <= hints[row]})
        return [(one.id, one.cursor, found[one.id]) for one in some if finder.is_whole(found[one.id])]

    def _read_messages(self, some: Sequence[Position]) -> None:
        """Reads the messages that may belong to these turns, and gives what each has to its own turn."""
        keys = {self._group[one.conversation_id] for one in some} & self._unread.keys()
        self._load_owners(keys - self._owners.keys())
        rows, wanted = {one.id for one in some}, defaultdict(list)
        for key in keys:
            for message_id, message in list(self._unread[key].items()):
                if any(turn.id in rows for turn in self._owners[key].around(message.occurred_at)):
                    wanted[message_id].append((key, self._unread[key].pop(message_id).occurred_at))
        for said in sorted(self._finder.read_messages(wanted), key=lambda said: said.message.occurred_at):
            for key, at in wanted[said.message.id]:
                self._said[self._owners[key].of(at, by_customer=said.by_customer)].add(said.found)

    def _load_owners(self, keys: set[UUID]) -> None:
        turns = defaultdict(list)
        for chunk in in_chunks(alias for key in keys for alias in self._aliases[key]):
            rows = live_turns(self._finder.space).filter(conversation_id__in=chunk)
            for alias, *cells in rows.values_list("conversation_id", *Timing._fields):
                turns[self._group[alias]].append(Timing(*cells))
        self._owners |= {key: Owners(turns[key]) for key in keys}

"""Finds turns by text. A turn matches when each part of the query is in its record or in one of its messages."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

import numpy as np

from apps.audit.actors import Actor
from apps.conversations.selectors import alias_groups
from apps.core.chunks import in_chunks
from apps.search.finder import Finder, Said
from apps.search.matching import Found
from apps.search.results import Results, Step, collect
from apps.search.walking import LONGEST_WAIT, Position, positions
from apps.spaces.models import Space
from apps.turns.models import Turn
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
        self._groups: dict[UUID, set[UUID]] = {}
        # By conversation, the messages that may have a part and are not read yet, and the parts that any may have.
        self._unread: dict[UUID, list[UUID]] = {}
        self._may_say: dict[UUID, Any] = {}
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
        finder = self._finder
        new = {one.conversation_id for one in some} - self._groups.keys()
        groups = alias_groups(new)
        self._groups |= groups
        possible = finder.possible_messages(groups)
        for key in possible:
            messages = {
                message: parts
                for alias in groups.get(key, ())
                for message, parts in possible.get(alias, {}).items()
            }
            for alias in groups.get(key, ()):
                self._unread[alias], self._may_say[alias] = (
                    list(messages),
                    np.any(list(messages.values()), axis=0),
                )
        may_have = finder.turns.may_have(np.array([one.id for one in some]))
        for line, one in enumerate(some):
            if one.conversation_id in self._may_say:
                may_have[line] |= self._may_say[one.conversation_id]
        return [some[line] for line in np.flatnonzero(may_have.all(axis=1))]

    def _confirm(self, some: Sequence[Position]) -> list[tuple[int, str, Found]]:
        finder = self._finder
        self._read_messages({one.conversation_id for one in some})
        found = {one.id: self._said.pop(one.id, Found()) for one in some}
        lacking = {row: set(range(len(finder.parts))) - found[row].parts for row in found}
        may_have = dict(zip(found, finder.turns.may_have(np.array(list(found))), strict=True))
        hints = finder.hints_in_turns(
            [row for row in found if lacking[row] and may_have[row][list(lacking[row])].all()]
        )
        finder.read_turns({row: found[row] for row in hints if lacking[row] <= hints[row]})
        return [(one.id, one.cursor, found[one.id]) for one in some if finder.is_whole(found[one.id])]

    def _read_messages(self, keys: set[UUID]) -> None:
        """Gives what the messages of these conversations have to the turns that they belong to."""
        unread = {
            alias: self._unread.pop(alias)
            for key in keys & self._unread.keys()
            for alias in self._groups[key]
            if alias in self._unread
        }
        said = list(
            self._finder.read_messages({message for messages in unread.values() for message in messages})
        )
        talking = {
            key for one in said for key in (one.message.conversation_id, one.message.task_id) if key in unread
        }
        turns = defaultdict(list)
        for chunk in in_chunks({alias for key in talking for alias in self._groups[key]}):
            rows = live_turns(self._finder.space).filter(conversation_id__in=chunk)
            for turn in rows.values_list(
                "id", "conversation_id", "started_at", "latency_ms", "parent_turn_id", named=True
            ):
                turns[min(self._groups[turn.conversation_id])].append(turn)
        for one in sorted(said, key=lambda one: one.message.occurred_at):
            for key in talking & {one.message.conversation_id, one.message.task_id}:
                if (owner := _owner(one, turns[min(self._groups[key])])) is not None:
                    self._said[owner].add(one.found)


def _owner(said: Said, turns: Sequence[Any]) -> int | None:
    """A customer's message belongs to the turn that answered it, and any other to the turn that began before it.

    A message that has no such turn belongs to the nearest one.
    """
    at = said.message.occurred_at
    turns = [turn for turn in turns if turn.started_at - at <= LONGEST_WAIT]
    turns = [turn for turn in turns if not turn.parent_turn_id] or turns
    if said.by_customer:
        fitting = [
            turn for turn in turns if at - turn.started_at <= timedelta(milliseconds=turn.latency_ms or 0)
        ]
    else:
        fitting = [turn for turn in turns if turn.started_at <= at]
    return min(fitting or turns, key=lambda turn: (abs(turn.started_at - at), turn.id)).id if turns else None

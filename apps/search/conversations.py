"""Finds conversations by text. One matches when each part of the query is in any of its messages or turns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from apps.audit.actors import Actor
from apps.conversations.selectors import alias_groups, with_aliases
from apps.core.chunks import in_chunks
from apps.search.finder import Finder
from apps.search.matching import Found
from apps.search.results import Results, Step, collect
from apps.search.tables import MESSAGES, TURNS
from apps.search.terms import Array
from apps.search.walking import FEW_TURNS, leads_in
from apps.spaces.models import Space
from apps.turns.queries.conversations import search_conversations
from apps.turns.queries.gists import record_listing
from apps.turns.queries.search import TurnFilter
from apps.turns.storage.retention import live_turns

_LISTED_AT_ONCE, _OPENED_AT_ONCE, _ROWS_AT_ONCE = 150, 30, 60


def find_conversations(
    space: Space, text: str, wanted: TurnFilter, cursor: str | None = None, limit: int = 50, *, actor: Actor
) -> Results[UUID]:
    """In the order of the list of conversations. Its receipt names them, and says nothing of the text."""
    finder = Finder(space, text)
    results = collect(finder, _steps(finder, wanted, cursor), limit)
    record_listing(
        space, "conversations.searched_text", results.items, with_aliases(results.items), actor=actor
    )
    return results


def _steps(finder: Finder, wanted: TurnFilter, cursor: str | None) -> Iterator[Step[UUID]]:
    leads = _few_leads(finder)
    if leads == set():
        return
    wanted = replace(wanted, in_conversations=leads or ())
    while True:
        page = search_conversations(finder.space, wanted, cursor, _LISTED_AT_ONCE)
        cursors, sieve = dict(zip(page.items, page.cursors, strict=True)), _Sieve(finder, page.items)
        chunks = list(in_chunks(sieve.possible(), _OPENED_AT_ONCE)) or [[]]
        for chunk in chunks:
            reached = page.next_cursor or "" if chunk is chunks[-1] else cursors[chunk[-1]]
            yield Step(reached, None, partial(sieve.confirm, chunk, cursors))
        if not (cursor := page.next_cursor):
            return


def _few_leads(finder: Finder) -> set[UUID] | None:
    """The conversations that every result is among, or None if there are too many to list."""
    own, said = finder.leads(across_turns=True)
    if len(own) + len(said) > FEW_TURNS:
        return None
    of_turns = leads_in(finder, TURNS, finder.turns, own, "conversation_id")
    of_messages = leads_in(finder, MESSAGES, finder.messages, said, "conversation_id", "task_id")
    return None if of_turns is None or of_messages is None else with_aliases(of_turns | of_messages)


class _Sieve:
    def __init__(self, finder: Finder, keys: Sequence[UUID]) -> None:
        self._finder = finder
        groups = alias_groups(keys)
        listed = {alias: key for key in keys for alias in groups[key]}
        # By conversation, the turns and the messages that may have a part, each with which parts.
        self._turns: dict[UUID, dict[int, Array]] = {key: {} for key in keys}
        said = finder.possible_messages(listed)
        self._messages = {
            key: {
                message: said[key][message].parts
                for message in sorted(said[key], key=lambda one: said[key][one].occurred_at)
            }
            for key in keys
        }
        turns = live_turns(finder.space).filter(conversation_id__in=listed)
        owners = dict(sorted(turns.values_list("id", "conversation_id")))
        for row, parts in zip(owners, finder.turns.may_have(np.array(list(owners))), strict=True):
            self._turns[listed[owners[row]]][row] = parts

    def possible(self) -> list[UUID]:
        """The conversations of which the index cannot rule out a match."""
        tables = {key: [*turns.values(), *self._messages[key].values()] for key, turns in self._turns.items()}
        return [key for key, table in tables.items() if np.any(table, axis=0).all()]

    def confirm(self, keys: Sequence[UUID], cursors: dict[UUID, str]) -> list[tuple[UUID, str, Found]]:
        finder, found = self._finder, {key: Found() for key in keys}
        while taken := self._take(self._messages, found):
            for said in finder.read_messages(taken):
                for key in taken[said.message.id]:
                    found[key].add(said.found)
        while taken := self._take(self._turns, found):
            turns = {row: found[key] for row, [key] in taken.items()}
            hints = finder.hints_in_turns(list(turns))
            finder.read_turns({row: turns[row] for row in hints if hints[row] - turns[row].parts})
        return [(key, cursors[key], found[key]) for key in keys if finder.is_whole(found[key])]

    def _take(self, unread: dict[UUID, dict[Any, Array]], found: dict[UUID, Found]) -> dict[Any, list[UUID]]:
        """The next rows that may have a part which their conversation still lacks, each with its conversations.

        One row is often enough, so a conversation gets more at once only when few others still need any.
        """
        lacking = {key: sorted(set(range(len(self._finder.parts))) - found[key].parts) for key in found}
        useful = {
            key: [row for row, parts in unread[key].items() if parts[lacking[key]].any()]
            for key in found
            if lacking[key]
        }
        share = max(1, _ROWS_AT_ONCE // max(1, sum(map(bool, useful.values()))))
        taken = defaultdict(list)
        for key, rows in useful.items():
            for row in rows[:share]:
                del unread[key][row]
                taken[row].append(key)
        return taken

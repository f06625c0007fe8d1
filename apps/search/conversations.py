"""Finds conversations by text. One matches when each part of the query is in any of its messages or turns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from typing import Any
from uuid import UUID

import numpy as np

from apps.audit.actors import Actor
from apps.conversations.selectors import alias_groups, belonging_to, with_aliases
from apps.core.chunks import in_weighed_chunks
from apps.search.finder import Finder
from apps.search.matching import Found
from apps.search.results import Results, Step, collect
from apps.search.tables import MESSAGES, TURNS
from apps.search.walking import FEW_TURNS, leads_in
from apps.spaces.models import Space
from apps.turns.queries.conversations import search_conversations
from apps.turns.queries.gists import record_listing
from apps.turns.queries.search import TurnFilter
from apps.turns.storage.retention import live_turns

_OWNERS = ("conversation_id", "task_id")
_LISTED_AT_ONCE, _ROWS_AT_ONCE = 150, 60
# Between looks at the clock, so many conversations are opened, or fewer if they may need so many rows.
_OPENED_AT_ONCE, _MOST_ROWS = 30, 1000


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
        rows = sieve.possible()
        chunks = list(in_weighed_chunks(rows, rows.__getitem__, size=_OPENED_AT_ONCE, weight=_MOST_ROWS)) or [
            []
        ]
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
    of_turns = leads_in(finder, TURNS, finder.turns, own, *_OWNERS)
    of_messages = leads_in(finder, MESSAGES, finder.messages, said, *_OWNERS)
    return None if of_turns is None or of_messages is None else with_aliases(of_turns | of_messages)


class _Sieve:
    def __init__(self, finder: Finder, keys: Sequence[UUID]) -> None:
        self._finder = finder
        groups = alias_groups(keys)
        listed = {alias: key for key in keys for alias in groups[key]}
        self._parts = range(len(finder.parts))
        # By conversation, the turns and the messages that may have a part, each with which parts.
        self._turns: dict[UUID, dict[int, set[int]]] = {key: {} for key in keys}
        self._messages: dict[UUID, dict[UUID, set[int]]] = {key: {} for key in keys}
        for key, said in finder.possible_messages(listed).items():
            for message, possible in sorted(said.items(), key=lambda pair: pair[1].occurred_at):
                self._messages[key][message] = set(compress(self._parts, possible.parts))
        turns = live_turns(finder.space).filter(belonging_to(list(listed)))
        # The ids alone are much cheaper to fetch, and often rule out most of the turns.
        ids = np.fromiter(turns.values_list("id", flat=True), np.int64)
        table = finder.turns.may_have(ids)
        some = table.any(axis=1)
        parts = dict(zip(ids[some].tolist(), table[some].tolist(), strict=True))
        for rows in TURNS.numbered(finder.space, sorted(parts)):
            for row, *owners in sorted(rows.values_list("id", *_OWNERS)):
                for alias in listed.keys() & owners:
                    self._turns[listed[alias]][row] = set(compress(self._parts, parts[row]))

    def possible(self) -> dict[UUID, int]:
        """The conversations of which the index cannot rule out a match, each with how many rows may be read."""
        rows = {key: [*turns.values(), *self._messages[key].values()] for key, turns in self._turns.items()}
        return {key: len(own) for key, own in rows.items() if set().union(*own).issuperset(self._parts)}

    def confirm(self, keys: Sequence[UUID], cursors: dict[UUID, str]) -> list[tuple[UUID, str, Found]]:
        finder, found = self._finder, {key: Found() for key in keys}
        while taken := self._take(self._messages, found):
            for said in finder.read_messages(taken):
                for key in taken[said.message.id]:
                    found[key].add(said.found)
        while taken := self._take(self._turns, found):
            # A turn may be in both a conversation and a task. It is searched for what either lacks.
            turns = {row: Found(set.intersection(*(found[key].parts for key in taken[row]))) for row in taken}
            hints = finder.hints_in_turns(list(turns))
            finder.read_turns({row: turns[row] for row in hints if hints[row] - turns[row].parts})
            for row, owners in taken.items():
                for key in owners:
                    found[key].add(turns[row])
        return [(key, cursors[key], found[key]) for key in keys if finder.is_whole(found[key])]

    def _take(
        self, unread: dict[UUID, dict[Any, set[int]]], found: dict[UUID, Found]
    ) -> dict[Any, list[UUID]]:
        """The next rows that may have a part which their conversation still lacks, each with its conversations.

        One row is often enough, so a conversation gets more at once only when few others still need any.
        """
        needy = [key for key in found if unread[key] and not self._finder.is_whole(found[key])]
        share = max(1, _ROWS_AT_ONCE // max(1, len(needy)))
        taken = defaultdict(list)
        for key in needy:
            useful = (row for row, parts in unread[key].items() if not parts <= found[key].parts)
            for row in list(islice(useful, share)):
                del unread[key][row]
                taken[row].append(key)
        return taken

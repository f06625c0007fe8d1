"""One search: what the index says of its parts, and the closer look that confirms them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.db.models import Q

from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, open_message
from apps.core.chunks import in_chunks
from apps.core.damage import Damage
from apps.search.lookup import in_all, look_up
from apps.search.matching import Found, find_in, parts_in, passages_of_message, passages_of_turn
from apps.search.query import parse
from apps.search.tables import MESSAGES, TURNS
from apps.search.terms import Array
from apps.spaces.models import Space
from apps.turns.queries.reading import open_turn
from apps.turns.storage.retention import live_messages, live_turns

# After this long a search stops, says so, and gives a cursor to go on from.
SECONDS = 0.7


class Possible(NamedTuple):
    """A message that the index cannot rule out."""

    occurred_at: datetime
    # For each part of the query, whether the message may have it.
    parts: Array


class Said(NamedTuple):
    """A message that has some of the query's parts."""

    message: Message
    by_customer: bool
    found: Found


class Finder:
    def __init__(self, space: Space, text: str) -> None:
        self._deadline = time.monotonic() + SECONDS
        self.space, self.parts = space, parse(text)
        terms = [part.terms for part in self.parts]
        self.turns, self.messages = look_up(space, TURNS, terms), look_up(space, MESSAGES, terms)
        self.damage = Damage[Any]()

    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def is_whole(self, found: Found) -> bool:
        return len(found.parts) == len(self.parts)

    def leads(self, *, across_turns: bool = False) -> tuple[Array, Array]:
        """The fewest indexed turns and messages such that every result has one of them."""
        choices = list(zip(self.turns.having, self.messages.having, strict=True))
        if len(choices) > 1 and not across_turns and sum(map(len, self.messages.having)) < 100_000:
            # A result has every part in its turn, or else some part in a message.
            choices.append((in_all(self.turns.having), np.unique(np.concatenate(self.messages.having))))
        # A message leads to all the turns of its conversation, so it costs more than a turn.
        return min(choices, key=lambda choice: len(choice[0]) + 8 * len(choice[1]))

    def possible_messages(self, groups: Mapping[UUID, UUID]) -> dict[UUID, dict[UUID, Possible]]:
        """By conversation, and then by id. `groups` maps each alias to the key that stands for its conversation."""
        possible: dict[UUID, dict[UUID, Possible]] = defaultdict(dict)
        through, any_part = self.messages.through, np.ones(len(self.parts), bool)
        for chunk in in_chunks(groups):
            rows = Message.objects.filter(belonging_to(chunk))
            # The numbers alone are much cheaper to fetch, and rule out most of the messages.
            numbers = np.fromiter(rows.filter(number__lte=through).values_list("number", flat=True), np.int64)
            table = self.messages.may_have(numbers)
            parts = {int(numbers[line]): table[line] for line in np.flatnonzero(table.any(axis=1))}
            unindexed = Q(number=None) | Q(number__gt=through)
            for some in [unindexed, *(Q(number__in=few) for few in in_chunks(parts))]:
                cells = rows.filter(some).values_list(
                    "id", "number", "occurred_at", "conversation_id", "task_id"
                )
                for message_id, number, at, *keys in cells:
                    for key in groups.keys() & keys:
                        possible[groups[key]][message_id] = Possible(at, parts.get(number or 0, any_part))
        return possible

    def read_messages(self, ids: Iterable[UUID]) -> Iterator[Said]:
        for chunk in in_chunks(ids):
            hinted = [
                row.id
                for row in MESSAGES.read(self.space, chunk)
                if row.text is None or parts_in(self.parts, row.text)
            ]
            for message, item in self.damage.readable(
                live_messages(self.space).filter(id__in=hinted), open_message
            ):
                if (found := find_in(self.parts, passages_of_message(item), Found())).parts:
                    speaker = getattr(item, "speaker", None)
                    yield Said(message, bool(speaker and speaker.role == "customer"), found)

    def hints_in_turns(self, row_ids: Sequence[int]) -> dict[int, set[int]]:
        """The parts that each turn may have, from a quick look. A damaged turn may have any."""
        every = set(range(len(self.parts)))
        rows = TURNS.read(self.space, row_ids)
        return {row.id: every if row.text is None else parts_in(self.parts, row.text) for row in rows}

    def read_turns(self, found: dict[int, Found]) -> None:
        """Adds to what was found for each of these turns."""
        turns = (
            live_turns(self.space)
            .filter(id__in=found)
            .select_related("body", "cohort", "conversation", "task")
        )
        for turn, opened in self.damage.readable(turns, partial(open_turn, self.space)):
            find_in(self.parts, passages_of_turn(opened), found[turn.id])

"""Pages through conversations, the most recently active first. Nothing here decrypts.

No column holds a conversation's last activity, because intake would have to update it for every message. So this
walks the turns and the messages from the newest back, and lists each conversation at its newest row.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from operator import itemgetter
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.models import Message
from apps.conversations.selectors import alias_groups, belonging_to, with_aliases
from apps.core.db.paging import Page, cursor_at, paginate, up_to
from apps.spaces.models import Space
from apps.turns.queries.listing import NEWEST_FIRST, Position
from apps.turns.queries.search import TurnFilter, matching_turns, turn_positions
from apps.turns.storage.retention import live_messages

_MESSAGE_ORDER = ("-occurred_at", "-id")
# The first round reads this many rows for each conversation that is wanted, and each later one twice as many.
_ROWS_FOR_ONE, _MOST_ROWS = 10, 2000
# A page that is not full after this many rounds is returned as it is, with a cursor.
_MOST_ROUNDS = 12
# Once this many rows of a conversation have been read, the database is told to skip the rest.
_LONG = 40
_ALSO_FOR_MESSAGES = (
    "conversation_key",
    "since",
    "until",
    "in_conversations",
    "conditions",
)


@dataclass
class Walked(Page[UUID]):
    # For each conversation, the cursor of what follows it.
    cursors: list[str]


def search_conversations(
    space: Space, wanted: TurnFilter, cursor: str | None = None, limit: int = 50
) -> Walked:
    """One key of each conversation that has a matching turn.

    If the filter names only a time, a conversation or `conditions`, a matching message is enough. So those
    conditions may use no column of a turn but `conversation_id`.
    """
    walk = _Walk(space, wanted, cursor)
    found: list[UUID] = []
    cursors: list[str] = []
    seen: set[UUID] = set()
    rows_read: Counter[UUID] = Counter()
    for number in range(_MOST_ROUNDS):
        long = [key for key, count in rows_read.items() if count >= _LONG]
        rows, more = walk.next_rows(min(limit * _ROWS_FOR_ONE << number, _MOST_ROWS), leaving_out=long)
        rows_read.update(row.conversation_id for row in rows)
        groups = alias_groups(rows_read.keys() - seen)
        for key in walk.passed_among(groups):
            seen |= groups[key]
        for row in rows:
            is_new = row.conversation_id not in seen
            if is_new and len(found) == limit:
                return Walked(found, walk.cursor, cursors)
            walk.move_past(row)
            if is_new:
                found.append(row.conversation_id)
                cursors.append(walk.cursor)
                seen |= groups[row.conversation_id]
        if not more:
            return Walked(found, None, cursors)
    return Walked(found, walk.cursor, cursors)


class _Walk:
    """A position in the matching turns, and one in the matching messages.

    A row has only its time, its id and its conversation, because building models would be most of the work.
    """

    def __init__(self, space: Space, wanted: TurnFilter, cursor: str | None) -> None:
        self._space, self._wanted = space, wanted
        self._turns_from, _dot, self._messages_from = (cursor or "").partition(".")
        self._last_turn: Position | None = None
        self._last_message: Any = None
        self._messages = _matching_messages(space, wanted)

    @property
    def cursor(self) -> str:
        return ".".join(self._cursors())

    def _cursors(self) -> tuple[str, str]:
        return (
            self._last_turn.cursor if self._last_turn else self._turns_from,
            cursor_at(self._last_message, _MESSAGE_ORDER) if self._last_message else self._messages_from,
        )

    def next_rows(self, most: int, *, leaving_out: Collection[UUID]) -> tuple[list[Any], bool]:
        """The next rows of both kinds, newest first, and whether more follow."""
        turn_cursor, message_cursor = self._cursors()
        turns = turn_positions(
            self._space, replace(self._wanted, not_in_conversations=leaving_out), turn_cursor, most
        )
        others = self._messages.exclude(conversation_id__in=leaving_out)
        # Past the end of one kind's page, its rows that are not loaded yet could come first.
        if turns.next_cursor:
            others = others.filter(occurred_at__gt=turns.items[-1].started_at)
        cells: Any = others.values_list("occurred_at", "id", "conversation_id", named=True)
        messages = paginate(cells, _MESSAGE_ORDER, message_cursor, most)
        rows = sorted([*turns.items, *messages.items], key=itemgetter(0), reverse=True)
        if messages.next_cursor:
            rows = rows[: rows.index(messages.items[-1]) + 1]
        return rows, bool(turns.next_cursor or messages.next_cursor)

    def move_past(self, row: Any) -> None:
        if isinstance(row, Position):
            self._last_turn = row
        else:
            self._last_message = row

    def passed_among(self, keys: Collection[UUID]) -> Iterator[UUID]:
        """Those that have a matching row before where the walk began, and so were on an earlier page."""
        passed: list[QuerySet] = []
        if self._turns_from:
            passed.append(up_to(matching_turns(self._space, self._wanted), NEWEST_FIRST, self._turns_from))
        if self._messages_from:
            passed.append(up_to(self._messages, _MESSAGE_ORDER, self._messages_from))
        for rows in passed:
            own = rows.filter(conversation_id__in=list(keys))
            yield from own.values_list("conversation_id", flat=True).distinct()


def _matching_messages(space: Space, wanted: TurnFilter) -> QuerySet[Message]:
    if any(getattr(wanted, one.name) for one in fields(wanted) if one.name not in _ALSO_FOR_MESSAGES):
        return Message.objects.none()
    messages = live_messages(space).filter(
        *(condition(space) for condition in wanted.conditions), kind="message"
    )
    if wanted.conversation_key:
        messages = messages.filter(belonging_to(with_aliases([wanted.conversation_key])))
    if wanted.in_conversations:
        messages = messages.filter(conversation_id__in=wanted.in_conversations)
    if wanted.since:
        messages = messages.filter(occurred_at__gte=wanted.since)
    return messages.filter(occurred_at__lt=wanted.until) if wanted.until else messages

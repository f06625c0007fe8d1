"""Pages through conversations, the most recently active first. Nothing here decrypts.

No column holds a conversation's last activity, because intake would have to update it for every message. So this
walks the turns and the messages from the newest back, and lists each conversation at its newest row.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.models import Message
from apps.conversations.selectors import alias_groups, belonging_to, with_aliases
from apps.core.db.paging import Page, cursor_at, paginate, up_to
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.listing import NEWEST_FIRST
from apps.turns.queries.search import TurnFilter, matching_turns, search_turns
from apps.turns.storage.retention import live_messages

_MESSAGE_ORDER = ("-occurred_at", "-id")
_ROWS_A_ROUND = 200
# A page that is not full after this many rounds is returned as it is, with a cursor.
_MOST_ROUNDS = 15
_ALSO_FOR_MESSAGES = (
    "conversation_key",
    "since",
    "until",
    "in_conversations",
    "not_in_conversations",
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
    start, walk = _Walk(space, wanted, cursor), _Walk(space, wanted, cursor)
    found: list[UUID] = []
    cursors: list[str] = []
    seen: set[UUID] = set()
    for _round in range(_MOST_ROUNDS):
        rows, more = walk.next_rows(seen)
        groups = alias_groups(row.conversation_id for row in rows)
        for key in start.passed_among(groups):
            seen |= groups[key]
        for row in rows:
            if row.conversation_id not in seen:
                if len(found) == limit:
                    return Walked(found, walk.cursor, cursors)
                found.append(row.conversation_id)
                seen |= groups[row.conversation_id]
            walk.move_past(row)
            if len(cursors) < len(found):
                cursors.append(walk.cursor)
        if not more:
            return Walked(found, None, cursors)
    return Walked(found, walk.cursor, cursors)


class _Walk:
    """A position in the matching turns, and one in the matching messages."""

    def __init__(self, space: Space, wanted: TurnFilter, cursor: str | None) -> None:
        self._space, self._wanted = space, wanted
        self._turn_cursor, _dot, self._message_cursor = (cursor or "").partition(".")
        self._messages = _matching_messages(space, wanted)

    @property
    def cursor(self) -> str:
        return f"{self._turn_cursor}.{self._message_cursor}"

    def next_rows(self, leaving_out: Collection[UUID]) -> tuple[list[Turn | Message], bool]:
        """The next rows of both kinds, newest first, and whether more follow."""
        wanted = replace(self._wanted, not_in_conversations=leaving_out)
        turns = search_turns(self._space, wanted, self._turn_cursor, _ROWS_A_ROUND)
        others = self._messages.exclude(conversation_id__in=leaving_out).defer("payload")
        messages = paginate(others, _MESSAGE_ORDER, self._message_cursor, _ROWS_A_ROUND)
        rows: list[Turn | Message] = [*turns.items, *messages.items]
        rows.sort(key=_time_of, reverse=True)
        # Past the end of one kind's page, its rows that are not loaded yet could come first.
        ends = [rows.index(page.items[-1]) for page in (turns, messages) if page.next_cursor and page.items]
        return rows[: min(ends, default=len(rows)) + 1], bool(ends)

    def move_past(self, row: Turn | Message) -> None:
        if isinstance(row, Turn):
            self._turn_cursor = cursor_at(row, NEWEST_FIRST)
        else:
            self._message_cursor = cursor_at(row, _MESSAGE_ORDER)

    def passed_among(self, keys: Collection[UUID]) -> Iterator[UUID]:
        """Those that have a matching row before this position, and so were on an earlier page."""
        passed: list[QuerySet] = []
        if self._turn_cursor:
            passed.append(up_to(matching_turns(self._space, self._wanted), NEWEST_FIRST, self._turn_cursor))
        if self._message_cursor:
            passed.append(up_to(self._messages, _MESSAGE_ORDER, self._message_cursor))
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


def _time_of(row: Turn | Message) -> datetime:
    return row.started_at if isinstance(row, Turn) else row.occurred_at

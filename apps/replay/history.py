"""The conversation as it stood when a turn began, and what the turn then answered."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice

from django.db.models import QuerySet
from msgspec import Struct

from apps.conversations.items import Event
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, open_message, with_aliases
from apps.core.damage import readable
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord
from apps.turns.storage.retention import live_messages

MAX_ENTRIES = 50
LOOK_BACK = timedelta(days=7)
# Who spoke, and to whom, is encrypted. This bounds the search for public messages among the others.
_MOST_OPENED = 1000
_ROLES = {"customer": "customer", "ai_agent": "agent", "human_agent": "human"}


class HistoryEntry(Struct):
    role: str
    text: str
    at: datetime


def history_before(space: Space, turn: Turn, record: TurnRecord) -> list[HistoryEntry]:
    """Oldest first. For a turn that answers a message, it ends with that message."""
    messages = _messages_around(space, turn)
    earlier = messages.filter(occurred_at__range=(turn.started_at - LOOK_BACK, turn.started_at))
    entries = list(
        islice(_spoken(earlier.order_by("-occurred_at", "-arrived_at")[:_MOST_OPENED]), MAX_ENTRIES)
    )
    entries.reverse()
    if record.kind != "message" or (entries and entries[-1].role == "customer"):
        return entries

    if record.ended_at:
        # An agent may report the customer's message just after it opens the turn.
        within = messages.filter(occurred_at__gt=turn.started_at, occurred_at__lte=record.ended_at)
        first = next(_spoken(within.order_by("occurred_at", "arrived_at")[:MAX_ENTRIES]), None)
        if first and first.role == "customer":
            return [*entries, first][-MAX_ENTRIES:]
    ends = [end for end, entry in enumerate(entries, 1) if entry.role == "customer"]
    return entries[: ends[-1]] if ends else entries


def answer_to(space: Space, turn: Turn, record: TurnRecord) -> str:
    """What the agent said from the turn's start until somebody else spoke after its end."""
    later = _messages_around(space, turn).filter(occurred_at__gte=turn.started_at)
    said: list[str] = []
    for entry in _spoken(later.order_by("occurred_at", "arrived_at")[:MAX_ENTRIES]):
        if entry.role == "agent":
            said.append(entry.text)
        elif entry.at > (record.ended_at or turn.started_at):
            break
    return "\n".join(said)


def _messages_around(space: Space, turn: Turn) -> QuerySet[Message]:
    return live_messages(space).filter(belonging_to(with_aliases([turn.conversation_id])), kind="message")


def _spoken(messages: Iterable[Message]) -> Iterator[HistoryEntry]:
    for message, event in readable(messages, open_message):
        if (
            isinstance(event, Event)
            and event.visibility == "public"
            and (text := event.text or _stand_in_for_media(event))
            and (role := _ROLES.get(event.speaker.role))
        ):
            yield HistoryEntry(role, text, message.occurred_at)


def _stand_in_for_media(event: Event) -> str:
    """Without this, the turn that answered a voice note would be replayed with the message before it."""
    return f"[{event.content.type}]" if event.content and event.content.type != "text" else ""

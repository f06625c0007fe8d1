"""Stores what spans say as the messages of their turn's conversation.

A later span can change what an earlier one meant. It may name the conversation, or show that a prompt was a
sub-agent's and not the customer's. The messages that were already stored are then moved or deleted.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from msgspec.structs import replace

from apps.audit.actors import system
from apps.conversations.handles import Handle
from apps.conversations.intake import prepare_item, store_items
from apps.conversations.items import MEDIA_NOT_KEPT, Content, Event, Speaker, StoredItem
from apps.conversations.models import HandleLink, Message, MessageEntry
from apps.conversations.selectors import anchor_of, open_message
from apps.conversations.services import encrypt_message
from apps.conversations.storage import delete_messages
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.core.db.compiled import Compiled
from apps.otel.parts import Part
from apps.otel.spans import moment
from apps.otel.talk import SHORT, SPEAKERS, Line, LineRole
from apps.spaces.models import Source, Space
from apps.turns.ingest.recalled import without_removed_packs

_LONGEST_TEXT = 200_000
# A span's messages are dated within this of its start and its end.
MARGIN = timedelta(milliseconds=2)


class Placed(Protocol):
    @property
    def conversation_id(self) -> str | None: ...
    @property
    def task_id(self) -> str | None: ...


class Place(NamedTuple):
    """A conversation, or else the task of a trace that has named none."""

    conversation_id: str | None
    task_id: str | None

    @classmethod
    def of(cls, placed: Placed) -> "Place":
        return cls(placed.conversation_id, None if placed.conversation_id else placed.task_id)


class _Said(NamedTuple):
    time: int
    channel: str
    handles: tuple[Handle, ...]
    # None for the event that only says who the customer is.
    line: Line | None


def message_key(space: Space, placed: Placed, key: str) -> str:
    """The idempotency key of a message, given the key of its line."""
    thread = space.vault.keyed_digest("span thread", placed.conversation_id or placed.task_id or "")
    return f"otel:{thread.hex()}:{key}"


@Compiled
def times_of_messages(ids: set[UUID]) -> QuerySet[Any, Any]:
    return Message.objects.filter(id__in=ids).values_list("id", "occurred_at")


class Threads:
    """The changes that one request makes to messages. It needs the space's content lock."""

    def __init__(self, source: Source) -> None:
        self._source, self._space = source, source.space
        self._channel = source.channel or "otel"
        self._said: dict[Place, dict[str, _Said]] = {}
        self._moved: list[Event] = []
        self._renamed: dict[tuple[Place, str], str] = {}
        self._left: set[UUID] = set()

    def say(
        self, place: Place, lines: Iterable[Line], channel: str | None, handles: tuple[Handle, ...]
    ) -> None:
        """Adds messages. Each takes the earliest time that any span gives it, as later spans only repeat it."""
        said = self._said.setdefault(place, {})
        for line in lines:
            if line.role in SPEAKERS and (line.key not in said or line.time < said[line.key].time):
                said[line.key] = _Said(line.time, channel or self._channel, handles, line)

    def link(self, place: Place, handles: tuple[Handle, ...], time: int, channel: str | None) -> None:
        """Ties a conversation to its customer's handles.

        That takes an event of its own, because a message that is already stored would be skipped.
        """
        key = self._space.vault.keyed_hash("span handles", repr(list(handles))).hex
        self._said.setdefault(place, {}).setdefault(key, _Said(time, channel or self._channel, handles, None))

    def retract(self, place: Place, part: Part, speakers: Collection[Part]) -> None:
        """Deletes the messages that `part` was first to say, unless one of `speakers` says them too."""
        keys = _recent_keys([part]) - _recent_keys(speakers)
        stored = self.stored(place).filter(_during([part]), kind="message", conversation__held=False)
        wrong = [
            message for message, item in readable(stored, open_message) if line_key(item)[:SHORT] in keys
        ]
        self.delete([message.id for message in wrong])
        self._left.update(message.conversation_id for message in wrong)

    def lines_of(self, place: Place, parts: list[Part]) -> list[Line]:
        """The messages that `parts` stored, in order and without their text."""
        stored = self.stored(place).filter(_during(parts), kind="message").order_by("occurred_at")
        lines = []
        # An output that came in a log record is dated a little before the end of its span.
        logged = [line.time for part in parts for line in part.logged_lines if line.is_output]
        first_output = min(logged + [part.end for part in parts]) - 1000
        for _message, event in readable(stored, open_message):
            if isinstance(event, Event) and line_key(event):
                role: LineRole = "customer" if event.speaker.role == "customer" else "ai_agent"
                time = round(event.occurred_at.timestamp() * 10**6) * 1000
                lines.append(Line(role, _whole_key(event), "", time, time >= first_output, 0))
        return lines

    def rename_when_moved(self, place: Place, keys: Mapping[str, str]) -> None:
        self._renamed |= {(place, old): new for old, new in keys.items()}

    def move(self, old: Place, new: Place, parts: Collection[Part], others: Collection[Part]) -> None:
        """Moves the messages that `parts` stored, and leaves those that only `others` stored.

        A task holds the messages of one trace, so a move from a task need not filter them by time.
        """
        stored = self.stored(old) if old.task_id else self.stored(old).filter(_during(parts))
        staying, taken = _recent_keys(others) - _recent_keys(parts), []
        for message, event in readable(stored.select_related("conversation"), open_message):
            held = message.conversation.held
            if not isinstance(event, Event) or not (key := line_key(event)) or key[:SHORT] in staying:
                continue
            # A hold must go on reaching the message: through its task, or through the copy that stays.
            event.task_id = old.task_id if held and old.task_id else new.task_id
            event.conversation_id, key = new.conversation_id, _whole_key(event)
            event.idempotency_key = message_key(self._space, new, self._renamed.get((old, key), key))
            self._moved.append(event)
            if not held or old.task_id:
                taken.append(message.id)
            if not held:
                self._left.add(message.conversation_id)
        self.delete(taken)

    def save(self) -> None:
        if self._left:
            remaining = Message.objects.filter(conversation_id__in=self._left).values("conversation_id")
            links = HandleLink.objects.filter(conversation_id__in=self._left)
            links.exclude(conversation_id__in=remaining).delete()
        for events in in_chunks(sorted(self._moved, key=lambda event: event.occurred_at, reverse=True)):
            by_key = {event.idempotency_key: event for event in events}
            new = self._not_stored({key: event.occurred_at for key, event in by_key.items()})
            self._store([by_key[key] for key in new])
        prefixes = {place: message_key(self._space, place, "") for place in self._said}
        keyed = (
            (prefixes[place] + key, place, said)
            for place in prefixes
            for key, said in self._said[place].items()
        )
        for batch in in_chunks(keyed):
            # Most of them are history, and looking them up costs far less than masking and encrypting them.
            new = self._not_stored({key: moment(said.time) for key, _place, said in batch})
            self._store([_event(key, place, said) for key, place, said in batch if key in new])

    def inputs_of(self, place: Place, part: Part) -> list[tuple[Message, Event]]:
        """Returns, in order, the stored messages that `part` was first to have among its inputs."""
        # Inputs are dated a microsecond apart before the start. Instructions take a few of those places.
        places = timedelta(microseconds=(part.talk.history_length if part.talk else 0) + 10)
        start = moment(part.start)
        stored = self.stored(place).filter(
            occurred_at__gte=start - places, occurred_at__lt=start, kind="message", conversation__held=False
        )
        opened = readable(stored.order_by("occurred_at"), open_message)
        return [(message, item) for message, item in opened if isinstance(item, Event) and line_key(item)]

    def _not_stored(self, times: Mapping[str, datetime]) -> set[str]:
        """Returns the idempotency keys in `times` that are not stored yet.

        A message that is stored with a later time is given the earlier one.
        """
        keys = {self._space.vault.keyed_hash("message", key): key for key in times}
        for message_id, stored_at in times_of_messages(set(keys)):
            if (occurred_at := times[keys.pop(message_id)]) < stored_at:
                self._redate(message_id, occurred_at)
        return set(keys.values())

    def _store(self, events: list[Event]) -> None:
        now, keep_text = timezone.now(), self._space.recording.otlp_mode_of(self._source.id) == "stored"
        for content in (event.content for event in events):
            if content and content.text:
                content.text = without_removed_packs(self._space, content.text)
        store_items(
            self._source, [prepare_item(self._space, event, now) for event in events], keep_text=keep_text
        )

    def _redate(self, message_id: UUID, occurred_at: datetime) -> None:
        """A message that is already in a day's seal keeps the time that was sealed."""
        if MessageEntry.objects.filter(pk=message_id).exists():
            return
        row = Message.objects.filter(id=message_id)
        for _message, item in readable(row.select_for_update(), open_message):
            payload = encrypt_message(self._space, message_id, replace(item, occurred_at=occurred_at))
            row.update(occurred_at=occurred_at, payload=payload)

    def delete(self, message_ids: list[UUID]) -> None:
        for chunk in in_chunks(message_ids):
            delete_messages(
                self._space, Message.objects.filter(id__in=chunk), cause="late_spans", actor=system("intake")
            )

    def stored(self, place: Place) -> QuerySet[Message]:
        anchor = anchor_of(self._space, *place)
        assert anchor
        return Message.objects.filter(conversation_id=anchor.key, source=self._source)


def _event(key: str, place: Place, said: _Said) -> Event:
    event = Event(key, moment(said.time), said.channel, Speaker("system"), handles=list(said.handles))
    event.conversation_id, event.task_id = place
    if not (line := said.line):
        event.kind, event.canonical_type = "system_event", "customer.seen"
    else:
        is_customer = line.role == "customer"
        event.speaker = Speaker("customer" if is_customer else "ai_agent")
        event.direction = "inbound" if is_customer else "outbound"
        event.content = Content(text=line.text[:_LONGEST_TEXT] or None)
        if line.media:
            event.content.type, event.content.media_ref = line.media, MEDIA_NOT_KEPT
    return event


def line_key(item: StoredItem) -> str:
    """Returns the key of the message's `Line`, or an empty string if it did not come from a span."""
    return item.idempotency_key.rpartition(":")[2] if item.idempotency_key.startswith("otel:") else ""


def _whole_key(event: Event) -> str:
    """The key of its line, with the mark of a repeat if it has one."""
    return event.idempotency_key.split(":", 2)[2]


def _recent_keys(parts: Iterable[Part]) -> set[str]:
    return {key for part in parts if part.talk for key in part.talk.recent}


def _during(parts: Collection[Part]) -> Q:
    start, end = min(part.start for part in parts), max(part.end for part in parts)
    return Q(occurred_at__range=(moment(start) - MARGIN, moment(end) + MARGIN))

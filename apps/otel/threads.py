"""Stores the events of spans in their turn's conversation, which may be named only by a later span."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.conversations.intake import Incoming, prepare_item, store_items
from apps.conversations.items import Event
from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import open_message, task_key
from apps.core.locks import lock, lock_content
from apps.spaces.models import Source, Space
from apps.turns.frames import open_frame
from apps.turns.models import TurnBody


class Thread(NamedTuple):
    """The events of one span."""

    turn_id: str
    task_id: str
    conversation_id: str | None
    events: list[Event]


def store_threads(source: Source, threads: Sequence[Thread], conversations: Mapping[str, str]) -> None:
    """`conversations` has the conversation of each task that this request's turns have one for."""
    if not threads and not _waiting(source, conversations).exists():
        return
    space = source.space
    with transaction.atomic():
        lock_content(space.id, shared=True)
        # Or events could be filed under a task just after another request has emptied it.
        lock(f"span events:{source.id}")
        unplaced = {thread.turn_id for thread in threads if not thread.conversation_id}
        stored = _conversations_of(source, unplaced)
        incoming = [
            _placed(space, event, thread.conversation_id or stored.get(thread.turn_id), thread.task_id)
            for thread in threads
            for event in thread.events
        ]
        incoming += _take_waiting(source, conversations)
        store_items(source, incoming, keep_text=space.recording.otlp_mode_of(source.id) == "stored")


def _conversations_of(source: Source, turn_ids: set[str]) -> dict[str, str | None]:
    bodies = TurnBody.objects.filter(
        turn__space=source.space, turn__turn_id__in=turn_ids, turn__cohort__source=source
    )
    return {
        turn_id: open_frame(source.space.vault, turn_id, frame).record.conversation_id
        for turn_id, frame in bodies.values_list("turn__turn_id", "frame")
    }


def _waiting(source: Source, conversations: Mapping[str, str]) -> QuerySet[Message]:
    tasks = [task_key(source.space, task_id) for task_id in conversations]
    return Message.objects.filter(conversation_id__in=tasks, source=source, conversation__held=False)


def _take_waiting(source: Source, conversations: Mapping[str, str]) -> list[Incoming]:
    """Removes the events that were filed under a task for want of a conversation, and returns them placed."""
    waiting = {
        message: event
        for message in _waiting(source, conversations)
        if isinstance(event := open_message(message), Event) and event.task_id in conversations
    }
    Message.objects.filter(id__in=[message.id for message in waiting]).delete()
    HandleLink.objects.filter(conversation_id__in={message.conversation_id for message in waiting}).delete()
    return [
        _placed(source.space, event, conversations[event.task_id or ""], "") for event in waiting.values()
    ]


def _placed(space: Space, event: Event, conversation_id: str | None, task_id: str) -> Incoming:
    place = space.vault.keyed_hash("span thread", conversation_id or task_id).hex
    placed = msgspec.structs.replace(
        event,
        idempotency_key=f"otel:{place}:{event.idempotency_key.rpartition(':')[2]}",
        conversation_id=conversation_id,
        task_id=None if conversation_id else task_id,
    )
    return prepare_item(space, placed, timezone.now())

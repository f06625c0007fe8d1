"""Stores the events of spans in their turn's conversation, which may be named only by a later span."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.audit.actors import system
from apps.conversations.intake import Incoming, prepare_item, store_items
from apps.conversations.items import Event
from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import open_message, task_key
from apps.conversations.storage import delete_messages
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.core.db.locks import lock, lock_content
from apps.spaces.models import Source, Space
from apps.turns.records.frames import open_frame
from apps.turns.records.record import TurnRecord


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
        records = _records(source, unplaced)
        incoming = _take_waiting(source, conversations)
        for thread in threads:
            record = records.get(thread.turn_id)
            if record and record.fidelity == "gold" and not thread.conversation_id:
                # The SDK sends that turn's messages itself.
                continue
            conversation_id = (
                thread.conversation_id
                or (record.conversation_id if record else None)
                or conversations.get(thread.task_id)
            )
            task_id = None if conversation_id else thread.task_id
            incoming += [_placed(space, event, conversation_id, task_id) for event in thread.events]
        store_items(source, incoming, keep_text=space.recording.otlp_mode_of(source.id) == "stored")


def _records(source: Source, turn_ids: set[str]) -> dict[str, TurnRecord]:
    turns = source.space.turns.filter(turn_id__in=turn_ids, cohort__source=source)
    frames = readable(
        turns.select_related("body").defer("body__contents"),
        lambda turn: open_frame(source.space.vault, turn.turn_id, turn.body.frame),
    )
    return {turn.turn_id: frame.record for turn, frame in frames}


def _waiting(source: Source, conversations: Mapping[str, str]) -> QuerySet[Message]:
    tasks = [task_key(source.space, task_id) for task_id in conversations]
    return Message.objects.filter(conversation_id__in=tasks, source=source)


def _take_waiting(source: Source, conversations: Mapping[str, str]) -> list[Incoming]:
    """Removes the events that were filed under a task for want of a conversation, and returns them placed."""
    placed, taken = [], []
    waiting = _waiting(source, conversations).select_related("conversation")
    for message, event in readable(waiting, open_message):
        if isinstance(event, Event) and event.task_id:
            # A hold on the task must go on reaching it.
            task_id = event.task_id if message.conversation.held else None
            placed.append(_placed(source.space, event, conversations[event.task_id], task_id))
            taken.append(message)
    for chunk in in_chunks(taken):
        moved = Message.objects.filter(id__in=[message.id for message in chunk])
        delete_messages(source.space, moved, cause="late_spans", actor=system("intake"))
    emptied = {message.conversation_id for message in taken if not message.conversation.held}
    HandleLink.objects.filter(conversation_id__in=emptied).delete()
    return placed


def _placed(space: Space, event: Event, conversation_id: str | None, task_id: str | None) -> Incoming:
    place = space.vault.keyed_hash("span thread", conversation_id or task_id or "").hex
    key = f"otel:{place}:{event.idempotency_key.rpartition(':')[2]}"
    placed = msgspec.structs.replace(
        event, idempotency_key=key, conversation_id=conversation_id, task_id=task_id
    )
    return prepare_item(space, placed, timezone.now())

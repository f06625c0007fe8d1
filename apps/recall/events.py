"""Loads the events of the conversations in which a customer's handles were seen. It decides nothing."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet, Subquery

from apps.conversations.customers import links_of
from apps.conversations.identity import link_keys
from apps.conversations.intake import handles_of
from apps.conversations.items import Event, StoredItem
from apps.conversations.models import HandleLink, HandleMark, Message
from apps.conversations.selectors import decrypt_message
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.core.db.compiled import Compiled
from apps.spaces.models import Source, Space

logger = logging.getLogger(__name__)

# A read looks at no more than this many rows for each set of handles, the newest first.
MOST_EVENTS = 5000

_OF_A_SOURCE = ("id", "name", "first_name", "vendor", "verification_ceiling", "revoked_at")
_decode = msgspec.json.Decoder(StoredItem).decode


class Recorded(msgspec.Struct, gc=False):
    id: UUID
    conversation: UUID
    task: UUID | None
    # For the reader's own events, this is the very object that `Loader` was given.
    author: Source
    kind: str
    at: datetime
    arrived_at: datetime
    # An erasure covers it. It is still here because the erasure's job has yet to run, or a hold keeps it.
    erased: bool
    item: StoredItem
    # It is about the customer of this read, and about nobody else. `Person` sets it.
    is_own: bool = False


class Loader:
    """Reads for one request, and never decrypts a row twice."""

    def __init__(self, reader: Source, since: datetime) -> None:
        self._space: Space = reader.space
        self._since = since
        # These are keyed by a UUID's integer, because hashing the UUID itself took a tenth of a read.
        self._sources, self._loaded = {reader.id.int: reader}, set[int]()
        # If `MOST_EVENTS` cut a read short, the time of the oldest event that it reached.
        self.cut_at: datetime | None = None

    def events_with(self, handle_keys: set[UUID]) -> Iterator[Recorded]:
        rows = _rows(handle_keys, self._since)
        if len(rows) == MOST_EVENTS:
            self.cut_at = max(rows[-1][5], self.cut_at or self._since)
        if unknown := {row[3] for row in rows if row[3].int not in self._sources}:
            for row in _sources(unknown):
                self._sources[row[0].int] = Source(**dict(zip(_OF_A_SOURCE, row, strict=True)))
        vault = self._space.vault
        for message_id, conversation, task, source_id, kind, at, arrived_at, payload, *erasures in rows:
            if message_id.int in self._loaded:
                continue
            self._loaded.add(message_id.int)
            try:
                item = _decode(decrypt_message(vault, message_id, payload))
            except Unreadable:
                logger.error("message:%s is damaged. Run the verify command.", message_id)
                continue
            erased = any(erasures) and min(at, arrived_at) <= max(filter(None, erasures))
            yield Recorded(
                message_id,
                conversation,
                task,
                self._sources[source_id.int],
                kind,
                at,
                arrived_at,
                erased,
                item,
            )

    def mark_erased_under_other_handles(self, events: list[Recorded]) -> None:
        """In a task with no conversation, only the mark on a handle tells of an erasure, and it may be on any."""
        keys = [
            (event, key)
            for event in events
            if isinstance(item := event.item, Event) and item.task_id and not item.conversation_id
            if len(handles := handles_of(item)) > 1
            for handle in handles
            for key in link_keys(self._space, handle, event.author.id_scope).names
        ]
        erased_at = {
            key: at for chunk in in_chunks({key for _event, key in keys}) for key, at in _erasures(set(chunk))
        }
        for event, key in keys:
            event.erased |= key in erased_at and min(event.at, event.arrived_at) <= erased_at[key]


@Compiled
def _erasures(handle_keys: set[UUID]) -> QuerySet[Any, Any]:
    return HandleMark.objects.filter(id__in=handle_keys, erased_at__isnull=False).values_list(
        "id", "erased_at"
    )


@Compiled
def _rows(handle_keys: set[UUID], since: datetime) -> QuerySet[Any, Any]:
    """It needs no filter by space, because the keys are hashed with the space's own key."""
    # An erasure marks the customer's handle, and not a task that other customers share.
    marks = HandleMark.objects.filter(id__in=handle_keys, erased_at__isnull=False).order_by("-erased_at")
    messages = Message.objects.filter(
        conversation_id__in=links_of(handle_keys).values("conversation_id"), occurred_at__gt=since
    )
    return messages.order_by("-occurred_at").values_list(
        *("id", "conversation_id", "task_id", "source_id", "kind", "occurred_at", "arrived_at", "payload"),
        *("conversation__erased_at", "task__erased_at", Subquery(marks.values("erased_at")[:1])),
    )[:MOST_EVENTS]


@Compiled
def _sources(ids: set[UUID]) -> QuerySet[Any, Any]:
    return Source.objects.filter(id__in=ids).values_list(*_OF_A_SOURCE)


@Compiled
def handles_seen_in(conversations: set[UUID]) -> QuerySet[Any, Any]:
    links = HandleLink.objects.filter(conversation_id__in=conversations)
    return links.values_list("conversation_id", "handle_key")

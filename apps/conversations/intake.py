"""Stores the items of a batch of events, in a fixed number of queries."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.conversations import erased_keys
from apps.conversations.customers import link_row
from apps.conversations.handles import Handle, normalised
from apps.conversations.identity import LinkKeys, link_keys
from apps.conversations.items import BatchItem, Event, Heartbeat, StoredItem, Verify
from apps.conversations.marks import Ties, query_for_marks, spread
from apps.conversations.models import Alias, Conversation, HandleLink, Message
from apps.conversations.permissions import check_item
from apps.conversations.selectors import (
    Anchor,
    anchor_of,
    conversation_key,
    is_straggler,
)
from apps.conversations.services import encrypt_message, ensure_conversations
from apps.core import wire
from apps.core.classified import drop_text
from apps.core.classified.masking import depends_on_card_talk, mask_struct
from apps.core.db import bulk
from apps.core.db.compiled import Compiled
from apps.core.db.locks import lock_content
from apps.core.db.round_trips import Statement, atomic_in_few_round_trips
from apps.core.errors import ItemError, Problem, TooLarge
from apps.core.masking import Counts, mentions_card
from apps.spaces.models import Key, Source, Space
from apps.spaces.services.sources import count_refusals

MAX_ITEMS = 500
MAX_ITEM_BYTES = 1_000_000
CLOCK_SKEW = timedelta(minutes=5)
CARD_TALK_LASTS = timedelta(minutes=30)
# Up to this many items are looked through for long numbers, in the hope that none needs the messages before it.
_QUICKER_THAN_A_QUERY = 4


class BatchResult(msgspec.Struct):
    accepted: int = 0
    duplicates: int = 0
    errors: list[ItemError] = []
    masked: Counts = {}


@dataclass
class Incoming:
    id: UUID
    item: StoredItem
    anchor: Anchor
    handles: list[Handle]
    mentions_card: bool = False
    masked: Counts = field(default_factory=dict)


def take_batch(key: Key, body: bytes) -> BatchResult:
    source, now = key.source, timezone.now()
    incoming, errors = [], []
    for index, raw in enumerate(wire.split_batch(body, "items", MAX_ITEMS)):
        try:
            if item := _read(raw):
                check_item(key, item)
                incoming.append(prepare_item(source.space, item, now))
        except Problem as problem:
            errors.append(ItemError(index, problem.code, problem.detail))
    with atomic_in_few_round_trips():
        result = store_items(source, incoming, keep_text=source.content_mode != "hash_only")
        count_refusals(source, (error.code for error in errors))
    result.errors = errors
    return result


def prepare_item(space: Space, item: StoredItem, now: datetime) -> Incoming:
    wire.check_moment(item.occurred_at, "occurred_at")
    if item.occurred_at > now + CLOCK_SKEW:
        item.occurred_at = now
    handles = handles_of(item)
    anchor = anchor_of(space, getattr(item, "conversation_id", None), getattr(item, "task_id", None))
    if anchor is None:
        # By all of its handles, or erasing one person would take everything filed under a shared first one.
        named = sorted(handles, key=msgspec.json.encode)
        about = msgspec.json.encode(named or getattr(item, "object_refs", [])[:1]).decode()
        anchor = Anchor(space.vault.keyed_hash("loose", about), Conversation.Kind.LOOSE)
    return Incoming(space.vault.keyed_hash("message", item.idempotency_key), item, anchor, handles)


@transaction.atomic(savepoint=False)
def store_items(source: Source, incoming: Sequence[Incoming], *, keep_text: bool) -> BatchResult:
    if not incoming:
        return BatchResult()
    space, now = source.space, timezone.now()
    first = list({entry.id: entry for entry in reversed(incoming)}.values())[::-1]
    if keep_text:
        _mask(first)
    else:
        for entry in first:
            drop_text(entry.item)

    handles = {handle for entry in first for handle in entry.handles}
    keys = {handle: link_keys(space, handle, source.id_scope) for handle in handles}
    ties = {entry.id: _ties(space, entry, keys) for entry in first}
    rows = {entry.id: _message_row(source, entry, now) for entry in first}

    lock_content(space.id, shared=True)
    inserted, discarded = set[UUID](), set[UUID]()
    # Nearly always nothing is held or erased, and the insert can check that by itself.
    if not any(tie.alias_keys for tie in ties.values()):
        inserted = _insert(rows, rows, unless=query_for_marks(list(ties.values())))
    if not inserted:
        discarded = _erased(first, spread(space, list(ties.values()), now), now)
        inserted = _insert(rows, rows.keys() - discarded)
    new = [entry for entry in first if entry.id in inserted]
    ensure_conversations(space, (entry.anchor for entry in new))
    _link(space, new, ties)

    accepted, masked = len(new) + len(discarded), Counter[str]()
    for entry in new:
        masked.update(entry.masked)
    return BatchResult(accepted, len(incoming) - accepted, masked=dict(masked))


def _insert(rows: dict[UUID, bulk.Row], ids: Iterable[UUID], unless: Statement | None = None) -> set[UUID]:
    inserted = bulk.insert_new(Message, [rows[key] for key in sorted(ids)], ["id"], unless)
    return {key if isinstance(key, UUID) else UUID(key) for (key,) in inserted}


def _erased(incoming: list[Incoming], marked: dict[UUID, Conversation], now: datetime) -> set[UUID]:
    """Those that an erasure has removed already, or would have if they had come in time."""
    resent = erased_keys.among(entry.id for entry in incoming if erased_keys.was_erased(entry.anchor, marked))
    return resent | {
        entry.id for entry in incoming if is_straggler(entry.anchor, marked, entry.item.occurred_at, now)
    }


def _read(raw: msgspec.Raw) -> StoredItem | None:
    if len(raw) > MAX_ITEM_BYTES:
        raise TooLarge("An item is at most 1 MB.")
    item: BatchItem = wire.decode(raw, BatchItem)  # type: ignore[arg-type]
    if isinstance(item, Event):
        item.check()
        wire.check_depth(item.fields, msgspec.json.encode(item.fields), "fields")
    return None if isinstance(item, Heartbeat) else item


def handles_of(item: StoredItem) -> list[Handle]:
    named = {f"handles[{index}]": handle for index, handle in enumerate(getattr(item, "handles", []))}
    if isinstance(item, Verify):
        named["handle"] = item.handle
    for position, subject in enumerate(getattr(item, "subjects", [])):
        named |= {
            f"subjects[{position}].handles[{index}]": handle for index, handle in enumerate(subject.handles)
        }
    return list(dict.fromkeys(normalised(handle, name) for name, handle in named.items()))


def _mask(incoming: list[Incoming]) -> None:
    """In order of time, since a message that speaks of a card changes how the next one is read."""
    timeline: list[tuple[UUID, datetime, bool | Incoming]] = [
        *_earlier_card_talk(incoming),
        *((entry.anchor.key, entry.item.occurred_at, entry) for entry in incoming),
    ]
    card_talk: dict[UUID, datetime | None] = {}
    for key, at, entry in sorted(timeline, key=lambda point: point[1]):
        if isinstance(entry, bool):
            card_talk[key] = at if entry else None
            continue
        is_message = isinstance(entry.item, Event) and entry.item.kind == "message"
        entry.mentions_card = is_message and mentions_card(getattr(entry.item, "text", None) or "")
        since = card_talk.get(key)
        after_card_talk = since is not None and at - since <= CARD_TALK_LASTS
        mask_struct(entry.item, entry.masked, after_card_talk=after_card_talk)
        if is_message:
            card_talk[key] = at if entry.mentions_card else None


def _earlier_card_talk(incoming: list[Incoming]) -> list[tuple[UUID, datetime, bool]]:
    """For each stored message that may come just before one of these, whether it spoke of a card."""
    if len(incoming) <= _QUICKER_THAN_A_QUERY and not any(depends_on_card_talk(one.item) for one in incoming):
        return []
    times, repeated = [entry.item.occurred_at for entry in incoming], {entry.id for entry in incoming}
    stored = _messages_between(
        {entry.anchor.key for entry in incoming}, min(times) - CARD_TALK_LASTS, max(times)
    )
    return [(key, at, mentions) for message_id, key, at, mentions in stored if message_id not in repeated]


@Compiled
def _messages_between(keys: set[UUID], since: datetime, until: datetime) -> QuerySet[Any, Any]:
    messages = Message.objects.filter(
        conversation_id__in=keys, kind="message", occurred_at__gte=since, occurred_at__lte=until
    )
    return messages.values_list("id", "conversation_id", "occurred_at", "mentions_card")


def _message_row(source: Source, entry: Incoming, now: datetime) -> bulk.Row:
    item = entry.item
    return {
        "id": entry.id,
        "space_id": source.space_id,
        "source_id": source.id,
        "conversation_id": entry.anchor.key,
        "task_id": entry.anchor.task_key,
        "kind": item.kind if isinstance(item, Event) else item.__struct_config__.tag,
        "occurred_at": item.occurred_at,
        "arrived_at": now,
        "mentions_card": entry.mentions_card,
        "payload": encrypt_message(source.space, entry.id, item),
    }


def _ties(space: Space, entry: Incoming, keys: dict[Handle, LinkKeys]) -> Ties:
    aliases = getattr(entry.item, "conversation_aliases", [])
    return Ties(
        entry.anchor,
        [keys[handle] for handle in entry.handles],
        [conversation_key(space, alias) for alias in aliases],
        entry.item.occurred_at,
    )


def _link(space: Space, new: list[Incoming], ties: dict[UUID, Ties]) -> None:
    links = {
        (keys.handle_key, key): (keys, handle)
        for entry in new
        for keys, handle in zip(ties[entry.id].handles, entry.handles, strict=True)
        for key in entry.anchor.keys
    }
    link_rows = [
        link_row(space, handle, keys, key) for (_hashed, key), (keys, handle) in sorted(links.items())
    ]
    bulk.insert_new(HandleLink, link_rows)
    aliases = {(alias, entry.anchor.key) for entry in new for alias in ties[entry.id].alias_keys}
    bulk.insert_new(Alias, [{"alias_key": alias, "conversation_id": key} for alias, key in sorted(aliases)])

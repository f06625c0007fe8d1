from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.conversations.handles import Handle
from apps.conversations.items import StoredItem
from apps.conversations.models import Alias, Conversation, HandleLink, Message
from apps.core import wire
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Vault, vault_of
from apps.core.db.compiled import Compiled
from apps.spaces.models import Space

IS_MARKED = Q(erased_at__isnull=False) | Q(edited_at__isnull=False) | Q(keeps_later_turns=True) | Q(held=True)


class Anchor(NamedTuple):
    """The conversation or task that owns a turn or a message. `task_key` is set when it names both."""

    key: UUID
    kind: Conversation.Kind
    task_key: UUID | None = None

    @property
    def keys(self) -> tuple[UUID, ...]:
        return (self.key, self.task_key) if self.task_key else (self.key,)


def conversation_key(space: Space, conversation_id: str) -> UUID:
    return space.vault.keyed_hash("conversation", conversation_id)


def task_key(space: Space, task_id: str) -> UUID:
    return space.vault.keyed_hash("task", task_id)


def anchor_of(space: Space, conversation_id: str | None, task_id: str | None) -> Anchor | None:
    task = task_key(space, task_id) if task_id else None
    if conversation_id:
        return Anchor(conversation_key(space, conversation_id), Conversation.Kind.CONVERSATION, task)
    return Anchor(task, Conversation.Kind.TASK) if task else None


def with_aliases(keys: Iterable[UUID]) -> set[UUID]:
    """Returns these keys together with the keys of all their aliases."""
    return set(alias_groups(keys))


def alias_groups(keys: Iterable[UUID], unstored: Iterable[tuple[UUID, UUID]] = ()) -> dict[UUID, set[UUID]]:
    """Maps each of these keys, and each of their aliases, to all the keys of its conversation."""
    pairs = list(unstored)
    groups: dict[UUID, set[UUID]] = {}
    fresh = {*keys, *(key for pair in pairs for key in pair)}
    while fresh:
        groups |= {key: {key} for key in fresh}
        for chunk in in_chunks(fresh):
            stored = Alias.objects.filter(Q(alias_key__in=chunk) | Q(conversation_id__in=chunk))
            pairs += stored.values_list("alias_key", "conversation_id")
        fresh = {key for pair in pairs for key in pair} - groups.keys()
    for pair in pairs:
        smaller, larger = sorted((groups[key] for key in pair), key=len)
        if smaller is not larger:
            larger |= smaller
            groups |= dict.fromkeys(smaller, larger)
    return groups


def open_handle(space: Space, link: HandleLink) -> Handle:
    return wire.decode(space.vault.decrypt(link.payload, f"handle:{link.handle_key}"), Handle)


def belonging_to(keys: Iterable[UUID] | QuerySet) -> Q:
    """Matches the turns, or the messages, of these conversations and tasks."""
    return Q(conversation_id__in=keys) | Q(task_id__in=keys)


def held_keys(space: Space) -> QuerySet:
    return Conversation.objects.filter(space=space, held=True).values("id")


def is_held(space: Space) -> Q:
    """Matches the turns, or the messages, whose conversation or task is held."""
    held = held_keys(space)
    # The null check keeps the condition false, not unknown, so that it can be negated.
    return Q(conversation_id__in=held) | Q(task_id__isnull=False, task_id__in=held)


def marked_conversations(anchors: Iterable[Anchor]) -> dict[UUID, Conversation]:
    """Returns the conversations that are held, erased, edited or keeping later turns. Intake treats them apart."""
    keys = {key for anchor in anchors for key in anchor.keys}
    return Conversation.objects.in_bulk([key for (key,) in marked]) if (marked := _marked_among(keys)) else {}


@Compiled
def _marked_among(keys: set[UUID]) -> QuerySet[Any, Any]:
    return Conversation.objects.filter(IS_MARKED, id__in=keys).values_list("id")


def is_straggler(anchor: Anchor, marked: dict[UUID, Conversation], dated: datetime, now: datetime) -> bool:
    """Whether a late turn or message belongs to what was erased, and is not held, so must be discarded."""
    marks = [marked[key] for key in anchor.keys if key in marked]
    return any(mark.discards(dated, now) for mark in marks) and not any(mark.held for mark in marks)


def open_message(message: Message) -> StoredItem:
    data = decrypt_message(vault_of(message.space_id), message.id, message.payload)
    return wire.decode(data, StoredItem)  # type: ignore[arg-type]


def decrypt_message(vault: Vault, message_id: UUID, payload: bytes | memoryview) -> bytes:
    return vault.decrypt(payload, f"message:{message_id}")

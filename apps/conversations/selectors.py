from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.conversations.items import StoredItem
from apps.conversations.models import Alias, Conversation, Message
from apps.core import wire
from apps.core.vault import vault_of
from apps.spaces.models import Space


class Anchor(NamedTuple):
    """What a turn or a message hangs from. `task_key` is set when it names a conversation and a task."""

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
    """These conversations under every id that they go by."""
    found = set(keys)
    fresh = found
    while fresh:
        pairs = Alias.objects.filter(Q(alias_key__in=fresh) | Q(conversation_id__in=fresh))
        fresh = {key for pair in pairs.values_list("alias_key", "conversation_id") for key in pair} - found
        found = found | fresh
    return found


def belonging_to(keys: Iterable[UUID] | QuerySet) -> Q:
    """Matches the turns, or the messages, of these conversations and tasks."""
    return Q(conversation_id__in=keys) | Q(task_id__in=keys)


def held_keys(space: Space) -> QuerySet:
    return Conversation.objects.filter(space=space, held=True).values("id")


def marked_conversations(anchors: Iterable[Anchor]) -> dict[UUID, Conversation]:
    """Those of them that change what happens to a new turn or message."""
    keys = {key for anchor in anchors for key in anchor.keys}
    marked = Conversation.objects.filter(Q(erased_at__isnull=False) | Q(keeps_later_turns=True), id__in=keys)
    return {conversation.id: conversation for conversation in marked}


def open_message(message: Message) -> StoredItem:
    data = vault_of(message.space_id).decrypt(message.payload, f"message:{message.id}")
    return wire.decode(data, StoredItem)  # type: ignore[arg-type]

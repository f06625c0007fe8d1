"""Deletes the conversations that have no turn or message left, with their handles, notes and other rows."""

from collections import Counter
from collections.abc import Collection
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.models import ERASURE_MEMORY, Conversation, ErasedKey, HandleLink, Message
from apps.conversations.receipt_links import share_between_aliases
from apps.conversations.selectors import alias_groups
from apps.core.chunks import in_chunks
from apps.privacy import notes
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.removal import delete_rows


def empty_conversations(conversations: QuerySet[Conversation]) -> QuerySet[Conversation]:
    empty = conversations.filter(held=False).exclude(erased_at__gt=timezone.now() - ERASURE_MEMORY)
    remembered = ErasedKey.objects.filter(conversation_id=OuterRef("id"), expires_at__gt=timezone.now())
    empty = empty.filter(Q(erased_at=None) | ~Exists(remembered))
    for model in (Turn, Message):
        for column in ("conversation_id", "task_id"):
            empty = empty.filter(~Exists(model.objects.filter(Q((column, OuterRef("id"))))))
    return empty


def delete_if_empty(space: Space, keys: Collection[UUID], *, actor: Actor) -> Counter[str]:
    """Needs the space's exclusive content lock.

    A conversation stays while one of its aliases is in use, since holds and erasures find that alias through it.
    """
    groups = alias_groups(keys)
    in_use: set[UUID] = set()
    for chunk in in_chunks(groups):
        rows = Conversation.objects.filter(id__in=chunk)
        in_use |= set(rows.values_list("id", flat=True))
        in_use -= set(empty_conversations(rows).values_list("id", flat=True))
    empty = [key for key in keys if in_use.isdisjoint(groups[key])]
    share_between_aliases(space.id, [groups[key] for key in empty])
    deleted = delete_rows(Conversation, empty)
    return Counter(
        conversations=deleted[Conversation._meta.label],
        handles=deleted[HandleLink._meta.label],
        notes=notes.delete_notes(space, notes.about(empty), actor=actor),
    )

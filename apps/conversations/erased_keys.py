"""Remembers, by keyed hashes, the turns and messages that were erased, so that a sender cannot store them again.

A date is not enough to tell: an agent that sends an item a second time often gives it a new one.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from apps.conversations.models import Conversation, ErasedKey
from apps.conversations.selectors import Anchor
from apps.core.chunks import in_chunks
from apps.core.db import bulk
from apps.core.db.compiled import Compiled
from apps.spaces.models import Space


def turn_key(space: Space, turn_id: str) -> UUID:
    """A message needs no such function, since its id is already a keyed hash."""
    return space.vault.keyed_hash("erased turn", turn_id)


def remember(conversations_by_key: Mapping[UUID, UUID], until: datetime) -> None:
    rows = [
        {"id": key, "conversation_id": conversation, "expires_at": until}
        for key, conversation in sorted(conversations_by_key.items())
    ]
    bulk.add_to(ErasedKey, rows, key=["id"], latest=["conversation_id", "expires_at"])


def was_erased(anchor: Anchor, marked: Mapping[UUID, Conversation]) -> bool:
    """Says whether its conversation or task was ever erased. Only then are its keys worth looking up."""
    return any(marked[key].erased_at for key in anchor.keys if key in marked)


def among(keys: Iterable[UUID]) -> set[UUID]:
    """Returns those of the keys that were erased. With no keys, it makes no query."""
    now = timezone.now()
    return {key for chunk in in_chunks(keys) for (key,) in _remembered(set(chunk), now)}


@Compiled
def _remembered(keys: set[UUID], now: datetime) -> QuerySet[Any, Any]:
    return ErasedKey.objects.filter(id__in=keys, expires_at__gt=now).values_list("id")

"""The objects in the company's own storage that erased turns and messages pointed to. Only it can delete them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.items import Event, StoredItem
from apps.conversations.models import ERASURE_MEMORY
from apps.core.crypto.vault import Unreadable
from apps.privacy.erasure.requests import write_request_receipt
from apps.privacy.models import Erasure, ObjectList
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.frames import open_frame


def of_turns(space: Space, turns: QuerySet[Turn]) -> Iterator[str]:
    for turn_id, frame in turns.filter(cohort__content_mode="pointer").values_list("turn_id", "body__frame"):
        with suppress(Unreadable):
            blobs = open_frame(space.vault, turn_id, frame or b"").record.blobs
            yield from (blob.pointer for blob in blobs.values() if blob.pointer)


def of_items(items: Iterable[StoredItem]) -> Iterator[str]:
    for item in items:
        if isinstance(item, Event):
            if item.content and item.content.stored_elsewhere:
                yield item.content.stored_elsewhere
            if item.voice and item.voice.recording_ref:
                yield item.voice.recording_ref


def save(erasure: Erasure, objects: Iterable[str]) -> None:
    """In the transaction that deletes what pointed to them, so that a crash loses none."""
    if found := sorted(set(objects)):
        payload = erasure.space.vault.encrypt(msgspec.json.encode(found), f"objects:{erasure.id}")
        erasure.object_lists.create(payload=payload)
        Erasure.objects.filter(id=erasure.id).update(object_count=F("object_count") + len(found))


def listed(erasure: Erasure) -> list[str]:
    vault, place = erasure.space.vault, f"objects:{erasure.id}"
    rows = live_lists(erasure)
    return sorted({name for row in rows for name in msgspec.json.decode(vault.decrypt(row.payload, place))})


def live_lists(erasure: Erasure) -> QuerySet[ObjectList]:
    return erasure.object_lists.filter(created_at__gt=timezone.now() - ERASURE_MEMORY)


@transaction.atomic
def objects_of(erasure: Erasure, *, actor: Actor) -> list[str]:
    """Sorted. An object's name can tell whose it is, so the list lasts 30 days and reading it leaves a receipt."""
    objects = listed(erasure)
    write_request_receipt(erasure, "erasure.objects_read", actor, objects=len(objects))
    return objects

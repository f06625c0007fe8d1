from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.core.locks import lock_ledger
from apps.spaces.documents import EventType
from apps.spaces.models import Space
from apps.webhooks.models import Event, Feed

LIFETIME = timedelta(days=7)


class Notification(msgspec.Struct):
    id: UUID
    type: str
    created_at: datetime
    tenant: UUID
    space_id: UUID
    data: dict[str, Any]
    subject: None = None
    links: dict[str, str] = {}


def notification_of(space: Space, event: Event) -> Notification:
    tenant = space.project.organisation_id
    return Notification(event.event_id, event.type, event.created_at, tenant, space.id, event.data)


@transaction.atomic(savepoint=False)
def publish(space: Space, event_type: EventType, payloads: Sequence[dict[str, Any]]) -> None:
    """Call it last in the transaction of what happened: it holds the space's ledger until that commits."""
    if not payloads:
        return
    lock_ledger(space.id)
    feed, _created = Feed.objects.get_or_create(space=space)
    now = timezone.now()
    Event.objects.bulk_create(
        Event(space=space, sequence=sequence, type=event_type, data=msgspec.to_builtins(data), created_at=now)
        for sequence, data in enumerate(payloads, start=feed.last_sequence + 1)
    )
    Feed.objects.filter(space=space).update(last_sequence=feed.last_sequence + len(payloads))


def events_after(space: Space, sequence: int, limit: int) -> list[Event]:
    recent = space.events.filter(sequence__gt=sequence, created_at__gt=timezone.now() - LIFETIME)
    return list(recent.order_by("sequence")[:limit])


def prune() -> None:
    Event.objects.filter(created_at__lte=timezone.now() - LIFETIME).delete()

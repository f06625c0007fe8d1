"""Publishes events. Each goes into the space's feed, and is queued for every endpoint that wants its type."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.db import bulk
from apps.core.db.compiled import Compiled
from apps.core.db.locks import lock_ledger
from apps.spaces.documents import EventType, WebhookEndpoint
from apps.spaces.models import Space
from apps.webhooks import slack
from apps.webhooks.models import Delivery, Event, Feed
from apps.webhooks.selectors import endpoints_of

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
def publish(
    space: Space, event_type: EventType, payloads: Sequence[dict[str, Any]], *, skipping: Collection[str] = ()
) -> None:
    """Publishes one event for each payload. `skipping` names endpoints that do not get these.

    Call it last in the transaction that did the work, because it holds the ledger lock until the commit.
    """
    if not payloads:
        return
    endpoints = [
        one for name, one in endpoints_of(space).items() if one.takes(event_type) and name not in skipping
    ]
    lock_ledger(space.id)
    now = timezone.now()
    bulk.add_to(Feed, [{"space_id": space.id, "last_sequence": len(payloads)}], key=["space_id"])
    [(last,)] = _last_sequence(space.id)
    shared = {"space_id": space.id, "type": event_type, "created_at": now}
    rows = [
        shared | {"event_id": uuid4(), "sequence": sequence, "data": msgspec.to_builtins(data)}
        for sequence, data in enumerate(payloads, start=last - len(payloads) + 1)
    ]
    ids = dict(bulk.insert_new(Event, rows, returning=["sequence", "id"]))
    events = [Event(id=ids[row["sequence"]], **row) for row in rows] if endpoints else []
    bulk.insert_new(Delivery, [outbox_row(space, one, event) for one in endpoints for event in events])


@Compiled
def _last_sequence(space_id: UUID) -> QuerySet[Any, Any]:
    return Feed.objects.filter(space_id=space_id).values_list("last_sequence")


def outbox_row(space: Space, endpoint: WebhookEndpoint, event: Event) -> bulk.Row:
    notification = msgspec.structs.replace(notification_of(space, event), id=uuid4())
    body = slack.message_of(event.data) if endpoint.is_slack else notification
    return {
        "id": notification.id,
        "space_id": space.id,
        "endpoint_id": endpoint.endpoint_id,
        "event_id": event.pk,
        "event_type": event.type,
        "body": msgspec.json.encode(body, order="sorted").decode(),
        "created_at": event.created_at,
        "next_attempt_at": event.created_at,
    }


def events_after(space: Space, sequence: int, limit: int) -> list[Event]:
    recent = space.events.filter(sequence__gt=sequence, created_at__gt=timezone.now() - LIFETIME)
    return list(recent.order_by("sequence")[:limit])

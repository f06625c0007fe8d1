from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.urls import path
from msgspec import Meta, Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.core import wire
from apps.core.wire import Name, Wire
from apps.webhooks import services
from apps.webhooks.models import Delivery
from apps.webhooks.selectors import EndpointId, delivery_in, search_deliveries

OverlapHours = Annotated[int, Meta(ge=0, le=168)]


class DeliveryView(Struct):
    delivery_id: UUID
    endpoint_id: str
    event_type: str
    status: str
    attempts: int
    created_at: datetime
    next_attempt_at: datetime | None
    delivered_at: datetime | None
    last_status_code: int | None
    last_error: str | None


class DeliveryQuery(PageQuery):
    status: Literal["pending", "failing", "delivered", "dead"] | None = None
    endpoint_id: Name | None = None


class Rotation(Wire, kw_only=True):
    overlap_hours: OverlapHours = services.DEFAULT_OVERLAP_HOURS


class OwnSecret(Rotation):
    value: Annotated[str, Meta(min_length=1, max_length=8192)]


class SecretVersion(Struct):
    version: int


class NewSecret(SecretVersion):
    secret: str
    previous_until: datetime | None


class Queued(Struct):
    queued: int


def _view(delivery: Delivery) -> DeliveryView:
    return DeliveryView(
        delivery_id=delivery.id,
        endpoint_id=delivery.endpoint_id,
        event_type=delivery.event_type,
        status=delivery.status,
        attempts=delivery.attempts,
        created_at=delivery.created_at,
        next_attempt_at=delivery.next_attempt_at,
        delivered_at=delivery.delivered_at,
        last_status_code=delivery.last_status_code,
        last_error=delivery.last_error or None,
    )


class Deliveries(ApiView):
    @route(Action.MANAGE_WEBHOOKS)
    def get(self, caller: Caller, query: DeliveryQuery) -> Listing[DeliveryView]:
        """The last 7 days of deliveries, newest first."""
        page = search_deliveries(
            caller.space,
            status=query.status,
            endpoint_id=query.endpoint_id,
            cursor=query.cursor,
            limit=query.limit,
        )
        return Listing([_view(delivery) for delivery in page.items], page.next_cursor)


class Redeliver(ApiView):
    @route(Action.MANAGE_WEBHOOKS, status=202)
    def post(self, caller: Caller, delivery_id: UUID) -> DeliveryView:
        """Make one more attempt now, with the same id and body."""
        return _view(services.redeliver(delivery_in(caller.space, delivery_id), actor=caller.actor))


class RedeliverDead(ApiView):
    @route(Action.MANAGE_WEBHOOKS, status=202)
    def post(self, caller: Caller, endpoint_id: str) -> Queued:
        """Make one more attempt at each of the endpoint's deliveries whose status is `dead`."""
        return Queued(services.redeliver_dead(caller.space, endpoint_id, actor=caller.actor))


class SendTest(ApiView):
    @route(Action.MANAGE_WEBHOOKS, status=202)
    def post(self, caller: Caller, endpoint_id: str) -> DeliveryView:
        """Send a `webhook.test` event to the endpoint, once."""
        return _view(services.send_test(caller.space, endpoint_id, actor=caller.actor))


class GeneratedSecret(ApiView):
    @route(Action.MANAGE_WEBHOOKS, status=201)
    def post(self, caller: Caller, endpoint_id: str, body: Rotation) -> NewSecret:
        """Create or rotate the endpoint's signing secret. This answer is the only time that it is shown."""
        state = services.generate_secret(
            caller.space, endpoint_id, overlap_hours=body.overlap_hours, actor=caller.actor
        )
        return NewSecret(state.secret_version, state.secret, state.previous_until)


class GivenSecret(ApiView):
    @route(Action.MANAGE_WEBHOOKS)
    def put(self, caller: Caller, endpoint_id: str, body: OwnSecret) -> SecretVersion:
        """Sign with a secret of your own, even before the endpoint is approved. It cannot be read back."""
        wire.convert(endpoint_id, EndpointId, "path.endpoint_id")
        state = services.set_secret(
            caller.space, endpoint_id, body.value, overlap_hours=body.overlap_hours, actor=caller.actor
        )
        return SecretVersion(state.secret_version)


urlpatterns = [
    path("v1/webhooks/deliveries", Deliveries.as_view()),
    path("v1/webhooks/deliveries/<uuid:delivery_id>/redeliver", Redeliver.as_view()),
    path("v1/webhooks/endpoints/<str:endpoint_id>/redeliver", RedeliverDead.as_view()),
    path("v1/webhooks/endpoints/<str:endpoint_id>/test", SendTest.as_view()),
    path("v1/webhooks/endpoints/<str:endpoint_id>/secret", GeneratedSecret.as_view()),
    path("v1/secrets/webhook/<str:endpoint_id>", GivenSecret.as_view()),
]

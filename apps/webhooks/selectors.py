from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from apps.core.db.paging import Page, paginate
from apps.core.errors import NotFound
from apps.spaces.documents import Slug, WebhookEndpoint
from apps.spaces.models import Space
from apps.webhooks.models import TEST_EVENT, Delivery

DOCUMENT = "webhook-endpoints"
EndpointId = Slug


def endpoints_of(space: Space) -> dict[str, WebhookEndpoint]:
    return {endpoint.endpoint_id: endpoint for endpoint in space.document(DOCUMENT)}


def endpoint_in(space: Space, endpoint_id: str) -> WebhookEndpoint:
    if endpoint := endpoints_of(space).get(endpoint_id):
        return endpoint
    raise NotFound(_("There is no such endpoint. A new one exists once its diff is approved."))


def delivery_in(space: Space, delivery_id: UUID) -> Delivery:
    if delivery := space.deliveries.filter(id=delivery_id).first():
        return delivery
    raise NotFound(_("There is no such delivery. They are kept for 7 days."))


def search_deliveries(
    space: Space, *, status: str | None, endpoint_id: str | None, cursor: str | None, limit: int = 50
) -> Page[Delivery]:
    wanted = {name: value for name, value in (("status", status), ("endpoint_id", endpoint_id)) if value}
    return paginate(space.deliveries.filter(**wanted).defer("body"), ("-created_at", "-id"), cursor, limit)


def dead_letters(space: Space, endpoint_id: str) -> QuerySet[Delivery]:
    dead = space.deliveries.filter(endpoint_id=endpoint_id, status=Delivery.Status.DEAD, next_attempt_at=None)
    return dead.exclude(event_type=TEST_EVENT)

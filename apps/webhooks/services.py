from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid
from apps.spaces.documents import WebhookEndpoint
from apps.spaces.models import Space
from apps.webhooks import signatures, slack
from apps.webhooks.feed import LIFETIME, outbox_row
from apps.webhooks.models import NOT_FAILING, TEST_EVENT, Delivery, EndpointState, Event
from apps.webhooks.outbox import BATCH
from apps.webhooks.selectors import dead_letters, endpoint_in, endpoints_of

DEFAULT_OVERLAP_HOURS = 24
# A secret with no endpoint is kept this long, because it may be set before its endpoint's diff is approved.
UNUSED_SECRET_LIFETIME = timedelta(days=30)


def generate_secret(
    space: Space,
    endpoint_id: str,
    *,
    overlap_hours: int = DEFAULT_OVERLAP_HOURS,
    replacing: int | None = None,
    actor: Actor,
) -> EndpointState:
    """Sets a random secret. The caller shows the returned state's `secret` to the person once."""
    endpoint_in(space, endpoint_id)
    secret = signatures.new_secret()
    return set_secret(
        space, endpoint_id, secret, overlap_hours=overlap_hours, replacing=replacing, actor=actor
    )


@transaction.atomic
def set_secret(
    space: Space,
    endpoint_id: str,
    secret: str,
    *,
    overlap_hours: int = DEFAULT_OVERLAP_HOURS,
    replacing: int | None = None,
    actor: Actor,
) -> EndpointState:
    """Sets the endpoint's signing secret. The previous one also signs for `overlap_hours` more.

    `replacing` is the version that the caller saw. If the secret has changed since then, this refuses.
    """
    lock(f"webhook-secrets:{space.id}")
    is_slack = _check_secret(secret, endpoints_of(Space.objects.get(id=space.id)).get(endpoint_id))
    state, is_first = space.endpoint_states.get_or_create(endpoint_id=endpoint_id, defaults={"secret": ""})
    if replacing not in (None, state.secret_version):
        raise Conflict(_("The secret has changed since this page was opened, so it was left as it is."))
    if secret == state.secret:
        # A repeated request must not push out the secret that receivers may still have.
        return state
    now, overlaps = (
        timezone.now(),
        overlap_hours and not (is_first or is_slack or slack.address_of(state.secret)),
    )
    state.previous_secret = state.secret if overlaps else ""
    state.previous_until = now + timedelta(hours=overlap_hours) if overlaps else None
    state.secret, state.secret_version, state.secret_set_at = secret, state.secret_version + 1, now
    state.save(
        update_fields=["previous_secret", "previous_until", "secret", "secret_version", "secret_set_at"]
    )
    if is_slack:
        # It leads to another channel, so the failures of the last one no longer count.
        space.endpoint_states.filter(id=state.id).update(**NOT_FAILING, wait_until=None)
    if is_first or is_slack:
        space.deliveries.filter(endpoint_id=endpoint_id, next_attempt_at__gt=now).update(
            next_attempt_at=now, last_error=""
        )
    detail = {"version": state.secret_version, "overlap_hours": overlap_hours if overlaps else None}
    write_receipt(space.id, "webhook.secret_set", actor=actor, target=f"webhook:{endpoint_id}", detail=detail)
    return state


def _check_secret(secret: str, endpoint: WebhookEndpoint | None) -> bool:
    """Returns whether it is a Slack URL. `endpoint` is None until its diff is approved."""
    if endpoint and not slack.fits(secret, endpoint):
        if not endpoint.is_slack:
            raise Invalid("value", _("a Slack URL, but this is not a Slack endpoint"))
        cause = _("expected the whole URL of an incoming webhook that starts with %(address)s")
        raise Invalid("value", cause % {"address": endpoint.url})
    if slack.address_of(secret):
        return True
    if len(signatures.library_key_of(secret)) < signatures.SHORTEST_KEY:
        raise Invalid("value", _("expected whsec_ and then the base64 of at least 24 random bytes"))
    return False


def follow_document(space: Space, before: list[WebhookEndpoint], after: list[WebhookEndpoint]) -> None:
    """Keeps a new receiver from inheriting anything of an earlier one. Call it when the document changes."""
    old, new = ({endpoint.endpoint_id: endpoint for endpoint in side} for side in (before, after))
    added = {name for name in new if name not in old or old[name].format != new[name].format}
    states = space.endpoint_states
    lock(f"webhook-secrets:{space.id}")
    states.filter(endpoint_id__in=old.keys() - new.keys()).delete()
    # A secret may be set before its endpoint is approved, and that one is kept. A secret that has already
    # signed something was left behind by version 0.2.0, which kept it when its endpoint was removed.
    states.filter(endpoint_id__in=added).exclude(last_success_at=None, failing_since=None).delete()
    unfit = [
        one.id
        for one in states.filter(endpoint_id__in=new)
        if not slack.fits(one.secret, new[one.endpoint_id])
    ]
    states.filter(id__in=unfit).delete()
    _delete_in_batches(space.deliveries.filter(endpoint_id__in=added))

    moved = [name for name in old.keys() & new.keys() if old[name].url != new[name].url]
    states.filter(endpoint_id__in=moved).update(**NOT_FAILING, last_success_at=None, wait_until=None)


@transaction.atomic
def send_test(space: Space, endpoint_id: str, *, actor: Actor) -> Delivery:
    """Queues a test event, which is tried once and does not appear in the feed."""
    _require_ready(space, endpoint_id)
    event = Event(type=TEST_EVENT, data={"test": True}, created_at=timezone.now())
    delivery = Delivery.objects.create(
        **outbox_row(space, endpoint_in(space, endpoint_id), event), asked_for=True
    )
    detail = {"delivery_id": delivery.id}
    write_receipt(space.id, "webhook.tested", actor=actor, target=f"webhook:{endpoint_id}", detail=detail)
    return delivery


def redeliver(delivery: Delivery, *, actor: Actor) -> Delivery:
    """Queues one more attempt, due now, with the same id and body."""
    _ask_again(
        delivery.space, delivery.endpoint_id, Delivery.objects.filter(id=delivery.id), actor, delivery.id
    )
    delivery.refresh_from_db()
    return delivery


def redeliver_dead(space: Space, endpoint_id: str, *, actor: Actor) -> int:
    return _ask_again(
        space, endpoint_id, dead_letters(space, endpoint_in(space, endpoint_id).endpoint_id), actor
    )


@transaction.atomic
def _ask_again(
    space: Space, endpoint_id: str, deliveries: QuerySet[Delivery], actor: Actor, only: UUID | None = None
) -> int:
    _require_ready(space, endpoint_id)
    if count := deliveries.update(next_attempt_at=timezone.now(), asked_for=True):
        detail = {"deliveries": count, "delivery_id": only}
        write_receipt(
            space.id, "webhook.redelivered", actor=actor, target=f"webhook:{endpoint_id}", detail=detail
        )
    return count


def _require_ready(space: Space, endpoint_id: str) -> None:
    if not endpoint_in(space, endpoint_id).enabled:
        raise Conflict(
            _("This endpoint is turned off. Propose turning it on first."), code="endpoint_disabled"
        )
    if not space.endpoint_states.filter(endpoint_id=endpoint_id).exists():
        raise Conflict(_("This endpoint has no signing secret. Create one first."), code="no_secret")


def prune() -> None:
    """Deletes old events and deliveries in short transactions, and secrets that are no longer used."""
    now = timezone.now()
    for space in Space.objects.all():
        _delete_in_batches(space.events.filter(created_at__lte=now - LIFETIME))
        _delete_in_batches(space.deliveries.filter(created_at__lte=now - LIFETIME))
        unused = space.endpoint_states.exclude(endpoint_id__in=endpoints_of(space))
        unused.filter(secret_set_at__lte=now - UNUSED_SECRET_LIFETIME).delete()
    EndpointState.objects.filter(previous_until__lte=now).update(previous_secret="", previous_until=None)


def _delete_in_batches(rows: QuerySet) -> None:
    while ids := list(rows.values_list("id", flat=True)[:BATCH]):
        rows.model.objects.filter(id__in=ids).only("id").delete()

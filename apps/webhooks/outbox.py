"""Sends the deliveries that are due.

The threads only make the requests, so a slow receiver keeps no transaction open and delays no other endpoint.
"""

import logging
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from http import HTTPStatus
from uuid import UUID

from django.db import transaction
from django.db.models import Case, Exists, OuterRef, QuerySet, Value, When
from django.utils import timezone

from apps.spaces.documents import WebhookEndpoint
from apps.spaces.models import Space
from apps.webhooks import egress, slack
from apps.webhooks.models import NOT_FAILING, RETRY_PERIOD, TEST_EVENT, Attempt, Delivery, EndpointState
from apps.webhooks.selectors import endpoints_of
from apps.webhooks.signatures import signed_headers

logger = logging.getLogger(__name__)

FIRST_WAIT = timedelta(seconds=30)
LONGEST_WAIT = timedelta(hours=4)
# If a worker dies with an attempt in flight, another makes it again after this long.
CLAIM = timedelta(minutes=2)
THREADS = 32
THREADS_FOR_AN_ENDPOINT = 4
# A run takes no new work after this long, so that a worker can stop.
RUN_SECONDS = 20
BATCH = 1000

# The space and the name of one endpoint.
Lane = tuple[UUID, str]

# The status of a delivery that will not be tried again. One that arrived once stays delivered, even if
# sending it a second time fails.
_GIVEN_UP = Case(
    When(delivered_at=None, then=Value(Delivery.Status.DEAD)), default=Value(Delivery.Status.DELIVERED)
)


@dataclass(frozen=True)
class _Sending:
    delivery: Delivery
    endpoint: WebhookEndpoint
    secrets: list[str]

    @property
    def lane(self) -> Lane:
        return self.delivery.space_id, self.delivery.endpoint_id

    def post(self, at: datetime) -> egress.Answer:
        body = self.delivery.body.encode()
        if self.endpoint.is_slack:
            return egress.post(self.secrets[0], body, slack.HEADERS)
        headers = signed_headers(str(self.delivery.id), at, body, self.secrets)
        return egress.post(self.endpoint.url, body, headers)


def deliver_due() -> None:
    in_progress: dict[Future[tuple[Attempt, timedelta]], _Sending] = {}
    stop_at = time.monotonic() + RUN_SECONDS
    with ThreadPoolExecutor(THREADS, "webhook") as pool:
        while True:
            busy = Counter(sending.lane for sending in in_progress.values())
            lanes = _due_lanes() if time.monotonic() < stop_at else []
            for lane in sorted(lanes, key=busy.__getitem__):
                if room := min(THREADS_FOR_AN_ENDPOINT - busy[lane], THREADS - len(in_progress)):
                    in_progress |= {pool.submit(_send, sending): sending for sending in _claim(lane, room)}
            if not (in_progress or lanes):
                return
            for finished in wait(in_progress, 1, FIRST_COMPLETED).done:
                _record(in_progress.pop(finished), *finished.result())


def retry_at(delivery: Delivery, now: datetime, asked_wait: timedelta) -> datetime | None:
    """The wait doubles from 30 seconds to 4 hours, and the last attempt is 24 hours after the event.

    If the receiver asked for a longer wait, it gets that.
    """
    last_chance = delivery.created_at + RETRY_PERIOD
    in_retries = delivery.status in (Delivery.Status.PENDING, Delivery.Status.FAILING)
    if now >= last_chance or not in_retries or delivery.event_type == TEST_EVENT:
        return None
    own_wait = min(FIRST_WAIT * 2 ** min(delivery.attempts - 1, 16), LONGEST_WAIT)
    return max(min(now + own_wait, last_chance), now + asked_wait)


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(next_attempt_at__isnull=False, next_attempt_at__lte=timezone.now())


def _due_lanes() -> list[Lane]:
    return list(_due().values_list("space_id", "endpoint_id").distinct())


def _claim(lane: Lane, most: int) -> list[_Sending]:
    """Claims up to `most` due deliveries of one endpoint.

    It reads the endpoint's settings each time, so that a removed endpoint or a replaced URL gets nothing
    more.
    """
    space_id, endpoint_id = lane
    due = _due().filter(space_id=space_id, endpoint_id=endpoint_id)
    endpoint = endpoints_of(Space.objects.get(id=space_id)).get(endpoint_id)
    if not (endpoint and endpoint.enabled):
        _set_aside(due, "endpoint_disabled")
        return []
    state = EndpointState.objects.filter(space_id=space_id, endpoint_id=endpoint_id).first()
    if not (state and slack.fits(state.secret, endpoint)):
        _wait_for_a_secret(due)
        return []
    due = _hold_back(due, state, endpoint.url)
    _keep_ends_behind_starts(due)

    claimed = []
    with transaction.atomic():
        for delivery in due.order_by("next_attempt_at").select_for_update(skip_locked=True)[:most]:
            delivery.next_attempt_at, delivery.attempts = timezone.now() + CLAIM, delivery.attempts + 1
            delivery.save(update_fields=["next_attempt_at", "attempts"])
            claimed.append(_Sending(delivery, endpoint, state.secrets))
    return claimed


def _hold_back(due: QuerySet[Delivery], state: EndpointState, url: str) -> QuerySet[Delivery]:
    """Sets aside or postpones the deliveries that the receiver should not get now, and returns the rest.

    An attempt that a person asked for is always made, because that is how a paused endpoint is resumed.
    """
    automatic = due.filter(asked_for=False)
    if state.is_paused(url) and state.gone:
        _set_aside(automatic, "endpoint_gone")
        return due.filter(asked_for=True)
    if state.wait_until and state.wait_until > timezone.now():
        _first_batch(automatic).update(next_attempt_at=state.wait_until)
        return due.filter(asked_for=True)
    if state.is_paused(url):
        _set_aside(automatic.filter(attempts=0), "endpoint_failing_24h")
        return due.exclude(attempts=0, asked_for=False)
    return due


def _keep_ends_behind_starts(due: QuerySet[Delivery]) -> None:
    """Postpones an alert's end while its start is still being tried, or the receiver would be left with the start."""
    starts = Delivery.objects.filter(
        event_type="alert.started",
        next_attempt_at__isnull=False,
        space_id=OuterRef("space_id"),
        endpoint_id=OuterRef("endpoint_id"),
        event__data__alert_id=OuterRef("event__data__alert_id"),
    )
    early = due.filter(Exists(starts), event_type="alert.ended", asked_for=False)
    if ids := list(early.values_list("id", flat=True)[:BATCH]):
        due.filter(id__in=ids).update(next_attempt_at=timezone.now() + FIRST_WAIT)


def _first_batch(deliveries: QuerySet[Delivery]) -> QuerySet[Delivery]:
    return deliveries.filter(id__in=deliveries.values("id")[:BATCH])


def _set_aside(deliveries: QuerySet[Delivery], error: str) -> None:
    _first_batch(deliveries).update(
        status=_GIVEN_UP, next_attempt_at=None, asked_for=False, last_error=error, last_status_code=None
    )


def _wait_for_a_secret(due: QuerySet[Delivery]) -> None:
    """Postpones deliveries that cannot be signed yet. Setting a secret makes them due again at once."""
    now = timezone.now()
    _set_aside(due.filter(created_at__lte=now - RETRY_PERIOD), "no_secret")
    _first_batch(due.filter(created_at__gt=now - RETRY_PERIOD)).update(
        last_error="no_secret", next_attempt_at=now + timedelta(hours=1)
    )


def _send(sending: _Sending) -> tuple[Attempt, timedelta]:
    """Returns the attempt, and how long the receiver asked us to wait before the next one."""
    delivery, started, retry_after = sending.delivery, time.monotonic(), 0.0
    attempt = Attempt(delivery=delivery, at=timezone.now())
    try:
        status, retry_after = sending.post(attempt.at)
        attempt.status_code, attempt.error = status, "" if 200 <= status < 300 else f"http_{status}"
    except egress.NotSent as failure:
        attempt.error = str(failure)
    except Exception:
        # An error in one delivery must not lose the results of the others that are being sent.
        logger.exception("A webhook could not be sent.")
        attempt.error = "internal_error"
    attempt.duration_ms = round((time.monotonic() - started) * 1000)
    return attempt, min(timedelta(seconds=retry_after), LONGEST_WAIT)


@transaction.atomic
def _record(sending: _Sending, attempt: Attempt, asked_wait: timedelta) -> None:
    delivery, url, now = sending.delivery, sending.endpoint.url, timezone.now()
    state = EndpointState.objects.filter(space_id=delivery.space_id, endpoint_id=delivery.endpoint_id)
    if attempt.error:
        gone = attempt.status_code == HTTPStatus.GONE
        retry = None if gone else retry_at(delivery, now, asked_wait)
        outcome = {"status": Delivery.Status.FAILING if retry else _GIVEN_UP, "next_attempt_at": retry}
        state.exclude(failing_url=url).update(failing_since=now, failing_url=url, gone=False)
        if gone:
            state.update(gone=True)
        elif asked_wait:
            state.update(wait_until=now + asked_wait)
    else:
        outcome = {"status": Delivery.Status.DELIVERED, "next_attempt_at": None, "delivered_at": now}
        state.update(**NOT_FAILING, last_success_at=now)
    last = {"last_status_code": attempt.status_code, "last_error": attempt.error, "asked_for": False}
    # The delivery may have been deleted during the attempt.
    if Delivery.objects.filter(id=delivery.id).update(**outcome, **last):
        attempt.save()

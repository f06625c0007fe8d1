"""Sends the deliveries that are due.

The threads only make the requests, so a slow receiver keeps no transaction open and delays no other endpoint.
"""

import logging
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.spaces.models import Space
from apps.webhooks import egress
from apps.webhooks.models import RETRY_PERIOD, TEST_EVENT, Attempt, Delivery, EndpointState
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

Lane = tuple[UUID, str]


@dataclass(frozen=True)
class _Flight:
    delivery: Delivery
    url: str
    secrets: list[str]

    @property
    def lane(self) -> Lane:
        return self.delivery.space_id, self.delivery.endpoint_id


def deliver_due() -> None:
    flights: dict[Future[Attempt], _Flight] = {}
    stop_at = time.monotonic() + RUN_SECONDS
    with ThreadPoolExecutor(THREADS, "webhook") as pool:
        while True:
            busy = Counter(flight.lane for flight in flights.values())
            lanes = _due_lanes() if time.monotonic() < stop_at else []
            for lane in sorted(lanes, key=busy.__getitem__):
                if room := min(THREADS_FOR_AN_ENDPOINT - busy[lane], THREADS - len(flights)):
                    flights |= {pool.submit(_send, flight): flight for flight in _claim(lane, room)}
            if not (flights or lanes):
                return
            for landed in wait(flights, 1, FIRST_COMPLETED).done:
                _record(flights.pop(landed), landed.result())


def retry_at(delivery: Delivery, now: datetime) -> datetime | None:
    """The wait doubles from 30 seconds to 4 hours, and the last attempt is 24 hours after the event."""
    last_chance = delivery.created_at + RETRY_PERIOD
    in_retries = delivery.status in (Delivery.Status.PENDING, Delivery.Status.FAILING)
    if now >= last_chance or not in_retries or delivery.event_type == TEST_EVENT:
        return None
    return min(now + min(FIRST_WAIT * 2 ** min(delivery.attempts - 1, 16), LONGEST_WAIT), last_chance)


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(next_attempt_at__isnull=False, next_attempt_at__lte=timezone.now())


def _due_lanes() -> list[Lane]:
    return list(_due().values_list("space_id", "endpoint_id").distinct())


def _claim(lane: Lane, most: int) -> list[_Flight]:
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
    if not state:
        _wait_for_a_secret(due)
        return []
    if state.is_paused(endpoint.url):
        _set_aside(due.filter(attempts=0, asked_for=False), "endpoint_failing_24h")
        due = due.exclude(attempts=0, asked_for=False)

    flights = []
    with transaction.atomic():
        for delivery in due.order_by("next_attempt_at").select_for_update(skip_locked=True)[:most]:
            delivery.next_attempt_at, delivery.attempts = timezone.now() + CLAIM, delivery.attempts + 1
            delivery.save(update_fields=["next_attempt_at", "attempts"])
            flights.append(_Flight(delivery, endpoint.url, state.secrets))
    return flights


def _set_aside(deliveries: QuerySet[Delivery], error: str) -> None:
    dead = {"status": Delivery.Status.DEAD, "next_attempt_at": None, "asked_for": False}
    deliveries.filter(id__in=deliveries.values("id")[:BATCH]).update(
        **dead, last_error=error, last_status_code=None
    )


def _wait_for_a_secret(due: QuerySet[Delivery]) -> None:
    """Postpones deliveries that cannot be signed yet. Setting a secret makes them due again at once."""
    now = timezone.now()
    _set_aside(due.filter(created_at__lte=now - RETRY_PERIOD), "no_secret")
    waiting = due.filter(created_at__gt=now - RETRY_PERIOD)
    due.filter(id__in=waiting.values("id")[:BATCH]).update(
        last_error="no_secret", next_attempt_at=now + timedelta(hours=1)
    )


def _send(flight: _Flight) -> Attempt:
    delivery, started = flight.delivery, time.monotonic()
    attempt, body = Attempt(delivery=delivery, at=timezone.now()), delivery.body.encode()
    try:
        status = egress.post(
            flight.url, body, signed_headers(str(delivery.id), attempt.at, body, flight.secrets)
        )
        attempt.status_code, attempt.error = status, "" if 200 <= status < 300 else f"http_{status}"
    except egress.NotSent as failure:
        attempt.error = str(failure)
    except Exception:
        # An error in one delivery must not lose the results of the others that are being sent.
        logger.exception("A webhook could not be sent.")
        attempt.error = "internal_error"
    attempt.duration_ms = round((time.monotonic() - started) * 1000)
    return attempt


@transaction.atomic
def _record(flight: _Flight, attempt: Attempt) -> None:
    delivery, now = flight.delivery, timezone.now()
    state = EndpointState.objects.filter(space_id=delivery.space_id, endpoint_id=delivery.endpoint_id)
    if attempt.error:
        retry = retry_at(delivery, now)
        outcome = {
            "status": Delivery.Status.FAILING if retry else Delivery.Status.DEAD,
            "next_attempt_at": retry,
        }
        state.exclude(failing_url=flight.url).update(failing_since=now, failing_url=flight.url)
    else:
        outcome = {"status": Delivery.Status.DELIVERED, "next_attempt_at": None, "delivered_at": now}
        state.update(failing_since=None, failing_url="", last_success_at=now)
    last = {"last_status_code": attempt.status_code, "last_error": attempt.error, "asked_for": False}
    # The delivery may have been deleted during the attempt.
    if Delivery.objects.filter(id=delivery.id).update(**outcome, **last):
        attempt.save()

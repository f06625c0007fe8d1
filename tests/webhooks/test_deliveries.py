import base64
import json
import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import time_machine
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from standardwebhooks import Webhook, WebhookVerificationError

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.console.webhooks.health import health_of
from apps.evidence.sealing import seal_all
from apps.privacy.tasks import erase
from apps.spaces.documents import as_json
from apps.webhooks import feed, outbox, services
from apps.webhooks.models import Attempt, Delivery, EndpointState, Event
from apps.webhooks.outbox import deliver_due
from apps.webhooks.signatures import signed_headers
from tests.support.records import PHONE, turn
from tests.support.tampering import whole_database

ENDPOINT = "/v1/webhooks/endpoints/siem"


@pytest.fixture
def clock():
    with time_machine.travel(datetime.now(UTC), tick=False) as traveller:
        yield traveller


def flag(world, count=1):
    world.agent.send(*(turn(flags=["error"], conversation_id=PHONE) for _number in range(count)))


def change(world, **members):
    world.configure("webhook-endpoints", [as_json(world.space.document("webhook-endpoints")[0]) | members])


def give_secret(world, value):
    return world.api().request("PUT", "/v1/secrets/webhook/siem", {"value": value, "overlap_hours": 0})


def health(world):
    return str(health_of(world.space)["siem"].badge[1])


def outcomes():
    return list(Delivery.objects.order_by("created_at").values_list("status", "attempts", "last_error"))


def test_signature_matches_the_protocols_example():
    secret = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    headers = signed_headers("m1", datetime.fromtimestamp(1790000000, UTC), b'{"a":1}', [secret])
    assert headers["webhook-signature"] == "v1,ZHvAx29ZOqCiFPi5XOJYmD4pf/4kUln8hJnKFToM6IM="


def test_every_kind_of_event_arrives_signed_once_and_with_ids_only(world, receiver, secret, clock):
    change(world, event_types=["*"])
    flag(world)
    world.configure("recording", kept_days=40)
    deliver_due()
    world.api().post("/v1/forget", {"target": "conversation", "conversation_id": PHONE})
    erase()
    with time_machine.travel(datetime.now(UTC) + timedelta(days=1)):
        seal_all()
    Delivery.objects.filter(event_type="audit.root").update(next_attempt_at=datetime.now(UTC))
    deliver_due()
    deliver_due()

    events = [Webhook(secret).verify(request.body, request.headers) for request in receiver.requests]
    kinds = ["audit.root", "diff.decided", "diff.proposed", "erasure.completed", "turn.flagged"]
    assert sorted(event["type"] for event in events) == kinds
    for event, request in zip(events, receiver.requests, strict=True):
        assert event["id"] == request.headers["webhook-id"]
        assert request.body == json.dumps(event, sort_keys=True, separators=(",", ":")).encode()
        assert PHONE[1:].encode() not in request.body and b"shipped" not in request.body
    # The erasure took the flagged turn's delivery out of the log.
    assert outcomes() == [("delivered", 1, "")] * 4


def test_only_what_was_asked_for_and_committed_is_queued(world, secret):
    world.configure("recording", kept_days=40)
    with transaction.atomic():
        feed.publish(world.space, "turn.flagged", [{}])
        transaction.set_rollback(True)
    feed.publish(world.production, "turn.flagged", [{}])
    change(world, enabled=False)
    flag(world)
    assert outcomes() == []


def test_publishing_takes_the_same_queries_for_any_batch(world, secret):
    def queries(count):
        space = world.space
        with CaptureQueriesContext(connection) as captured:
            feed.publish(space, "turn.flagged", [{}] * count)
        return len(captured)

    assert queries(1) == queries(50) <= 6


def test_back_off_dead_letter_pause_and_recovery(world, receiver, secret, clock):
    receiver.status, start, waits = 400, datetime.now(UTC), []
    flag(world)
    while due := Delivery.objects.get().next_attempt_at:
        waits.append((due - datetime.now(UTC)).total_seconds())
        clock.move_to(due)
        deliver_due()
    assert waits == [0, 30, 60, 120, 240, 480, 960, 1920, 3840, 7680, *[14400] * 4, 13470]
    assert datetime.now(UTC) - start == timedelta(hours=24)
    assert len({(request.headers["webhook-id"], request.body) for request in receiver.requests}) == 1

    receiver.status = 200
    flag(world)
    deliver_due()
    assert outcomes() == [("dead", 15, "http_400"), ("dead", 0, "endpoint_failing_24h")]

    admin = world.key("admin")
    newest = admin.get("/v1/webhooks/deliveries", status="dead", endpoint_id="siem").json()["items"][0]
    assert admin.post(f"/v1/webhooks/deliveries/{newest['delivery_id']}/redeliver").status_code == 202
    deliver_due()
    clock.shift(1)
    flag(world)
    assert admin.post(f"{ENDPOINT}/redeliver").json() == {"queued": 1}
    deliver_due()
    assert outcomes() == [("delivered", 16, ""), ("delivered", 1, ""), ("delivered", 1, "")]
    assert Attempt.objects.count() == len(receiver.requests) == 18
    assert Receipt.objects.filter(action="webhook.redelivered").count() == 2


def test_test_event_and_resent_dead_letter_are_tried_once(world, receiver, secret):
    receiver.status, admin = 500, world.api()
    queued = admin.post(f"{ENDPOINT}/test")
    assert (queued.status_code, queued.json()["status"], queued.json()["attempts"]) == (202, "pending", 0)
    deliver_due()
    admin.post(f"/v1/webhooks/deliveries/{queued.json()['delivery_id']}/redeliver")
    deliver_due()
    assert (outcomes(), Delivery.objects.get().next_attempt_at) == ([("dead", 2, "http_500")], None)
    assert json.loads(receiver.requests[0].body)["data"] == {"test": True}
    assert not Event.objects.filter(type="webhook.test").exists()


def test_new_url_starts_afresh(world, receiver, secret, clock):
    receiver.status = 500
    world.api().post(f"{ENDPOINT}/test")
    deliver_due()
    clock.shift(timedelta(days=2))
    receiver.status = 200
    change(world, url=f"{receiver.url}/new")
    assert health(world) == "Nothing sent yet"
    flag(world)
    deliver_due()
    assert (receiver.requests[-1].path, outcomes()[-1]) == ("/new", ("delivered", 1, ""))


def test_removed_endpoint_gets_nothing_more(world, receiver, secret):
    flag(world)
    world.configure("webhook-endpoints", [])
    deliver_due()
    assert (outcomes(), receiver.requests) == ([("dead", 0, "endpoint_disabled")], [])
    assert (
        world.api().post(f"/v1/webhooks/deliveries/{Delivery.objects.get().id}/redeliver").status_code == 404
    )


def test_events_wait_a_day_for_the_first_secret(world, receiver, secret, clock):
    EndpointState.objects.all().delete()
    flag(world)
    clock.shift(timedelta(hours=24))
    flag(world)
    deliver_due()
    assert (outcomes(), receiver.lookups) == ([("dead", 0, "no_secret"), ("pending", 0, "no_secret")], [])
    assert world.api().post(f"{ENDPOINT}/test").json()["code"] == "no_secret"

    for _repeat in range(2):
        assert give_secret(world, "x" * 32).json() == {"version": 1}
    deliver_due()
    [request] = receiver.requests
    Webhook("x" * 32).verify(request.body, request.headers)


@pytest.mark.parametrize("hours", [0, 24])
def test_old_secret_signs_only_for_the_overlap(world, receiver, secret, clock, hours):
    new = world.api().post(f"{ENDPOINT}/secret", {"overlap_hours": hours}).json()["secret"]
    assert not any(text.encode() in whole_database() for text in (secret, new))

    def accepted_by():
        flag(world)
        deliver_due()
        request, accepting = receiver.requests[-1], []
        for candidate in (secret, new):
            try:
                Webhook(candidate).verify(request.body, request.headers)
            except WebhookVerificationError:
                continue
            accepting.append(candidate)
        return accepting

    assert accepted_by() == ([secret, new] if hours else [new])
    clock.shift(timedelta(hours=24))
    assert accepted_by() == [new]


def test_bad_input(world, secret):
    admin = world.api()
    for name, value in [("siem", "short"), ("siem", "whsec_not base64, not at all, no"), ("a%00b", "x" * 32)]:
        assert admin.request("PUT", f"/v1/secrets/webhook/{name}", {"value": value}).status_code == 422
    for verb in ("test", "secret", "redeliver"):
        assert admin.post(f"/v1/webhooks/endpoints/a%00b/{verb}").status_code == 404
    delivery_id = admin.post(f"{ENDPOINT}/test").json()["delivery_id"]
    elsewhere = world.api(space=world.production)
    assert elsewhere.post(f"/v1/webhooks/deliveries/{delivery_id}/redeliver").status_code == 404
    assert elsewhere.get("/v1/webhooks/deliveries").json()["items"] == []


def test_attempt_of_a_worker_that_died_is_made_again(world, receiver, secret, clock):
    flag(world)
    outbox._claim((world.space.id, "siem"), 1)
    deliver_due()
    assert receiver.requests == []
    clock.shift(outbox.CLAIM)
    deliver_due()
    assert outcomes() == [("delivered", 2, "")]


def test_stuck_endpoint_does_not_hold_up_another(world, receiver, secret):
    entries = [
        {"endpoint_id": name, "url": f"{receiver.url}/{name}", "event_types": ["turn.flagged"]}
        for name in ("siem", "stuck")
    ]
    world.configure("webhook-endpoints", entries)
    services.generate_secret(world.space, "stuck", actor=operator())
    other_is_done = threading.Event()

    def answer(handler):
        if sum(request.path == "/siem" for request in receiver.requests) == 10:
            other_is_done.set()
        handler.reply(200 if handler.path == "/siem" or other_is_done.wait(9) else 500)

    receiver.answer = answer
    flag(world, 10)
    deliver_due()
    assert outcomes() == [("delivered", 1, "")] * 20


@pytest.mark.django_db(transaction=True)
def test_two_workers_send_each_delivery_once(world, receiver, secret):
    flag(world, 20)

    def work(_number):
        deliver_due()
        connection.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, range(2)))
    assert (outcomes(), len(receiver.requests)) == ([("delivered", 1, "")] * 20, 20)


def test_pruning(world, secret, clock):
    flag(world)
    deliver_due()
    services.generate_secret(world.space, "siem", actor=operator())
    services.set_secret(world.space, "never-approved", "x" * 32, actor=operator())
    services.prune()
    assert (Attempt.objects.count(), EndpointState.objects.count()) == (1, 2)
    clock.shift(timedelta(days=30))
    services.prune()
    assert not any(model.objects.exists() for model in (Event, Delivery, Attempt))
    assert list(EndpointState.objects.values_list("endpoint_id", "previous_secret")) == [("siem", "")]


@pytest.mark.parametrize("left_by_an_older_version", [False, True])
def test_a_name_that_is_used_again_inherits_nothing(world, receiver, secret, left_by_an_older_version):
    entry = as_json(world.space.document("webhook-endpoints")[0])
    flag(world)
    deliver_due()
    state = EndpointState.objects.get()
    assert health(world) == "Healthy"
    flag(world)
    world.configure("webhook-endpoints", [])
    assert not EndpointState.objects.exists()
    if left_by_an_older_version:
        state.save()
    world.configure("webhook-endpoints", [entry | {"url": f"{receiver.url}/other"}])
    assert (health(world), outcomes()) == ("Needs a secret", [])
    flag(world)
    deliver_due()
    assert len(receiver.requests) == 1


def test_a_secret_set_before_the_endpoint_is_approved_is_kept(world, receiver):
    give_secret(world, "x" * 32)
    world.configure("webhook-endpoints", [{"endpoint_id": "siem", "url": receiver.url, "event_types": ["*"]}])
    flag(world)
    deliver_due()
    assert health(world) == "Healthy"


def test_a_delivered_event_stays_delivered_when_a_resend_fails(world, receiver, secret):
    flag(world)
    deliver_due()
    receiver.status = 500
    services.redeliver(Delivery.objects.get(), actor=operator())
    deliver_due()
    assert outcomes() == [("delivered", 2, "http_500")]
    services.redeliver(Delivery.objects.get(), actor=operator())
    change(world, enabled=False)
    deliver_due()
    assert outcomes() == [("delivered", 2, "endpoint_disabled")]


def test_410_pauses_the_endpoint_until_a_test_succeeds(world, receiver, secret):
    receiver.status = 410
    for _event in range(2):
        flag(world)
        deliver_due()
    assert outcomes() == [("dead", 1, "http_410"), ("dead", 0, "endpoint_gone")]
    assert (health(world), len(receiver.requests)) == ("Paused", 1)
    assert "answered 410 Gone" in world.pages().get("/s/acme-sandbox/webhooks/endpoints/siem/").text
    receiver.status = 200
    services.send_test(world.space, "siem", actor=operator())
    deliver_due()
    flag(world)
    deliver_due()
    assert (health(world), outcomes()[-1]) == ("Healthy", ("delivered", 1, ""))


@pytest.mark.parametrize(
    ("header", "wait"), [("600", 600), ("a date", 600), ("9" * 30, 14400), ("soon", 0), ("-5", 0)]
)
def test_retry_after_holds_back_the_whole_endpoint(world, receiver, secret, clock, header, wait):
    clock.move_to(start := datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1))
    if header == "a date":
        header = format_datetime(start + timedelta(seconds=wait), usegmt=True)
    receiver.answer = lambda handler: handler.reply(429, **{"Retry-After": header})
    for _event in range(2):
        flag(world)
        deliver_due()
    assert len(receiver.requests) == (1 if wait else 2)
    due = start + timedelta(seconds=wait or 30)
    assert list(Delivery.objects.values_list("next_attempt_at", flat=True)) == [due, due]
    receiver.answer = lambda handler: handler.reply(200)
    clock.move_to(due)
    deliver_due()
    assert {status for status, *_rest in outcomes()} == {"delivered"}


def test_every_secret_that_is_accepted_verifies_as_the_manual_says(world):
    chance, api, accepted = random.Random(12), world.api(), 0
    for alphabet in (
        string.hexdigits,
        string.ascii_letters + "-_ !=",
        string.ascii_letters + "+/",
        "çãa",
    ) * 15:
        value = chance.choice(["", "whsec_"]) + "".join(chance.choices(alphabet, k=chance.randint(20, 64)))
        if api.request("PUT", "/v1/secrets/webhook/siem", {"value": value}).status_code == 200:
            accepted += 1
            headers = signed_headers("m1", datetime.now(UTC), b"{}", [value])
            assert Webhook(value).verify(b"{}", headers) == {}
            if not value.startswith("whsec_"):
                assert Webhook(value.encode()).verify(b"{}", headers) == {}
    assert 10 < accepted < 50
    sized = ["whsec_" + base64.b64encode(bytes(size)).decode() for size in (23, 24)]
    assert [give_secret(world, value).status_code for value in sized] == [422, 200]


@pytest.mark.parametrize("stored", ["sixteen letters!", "whsec_" + base64.b64encode(bytes(16)).decode()])
def test_a_short_secret_that_is_already_stored_still_signs(stored):
    receiver = Webhook(stored if stored.startswith("whsec_") else stored.encode())
    assert receiver.verify(b"{}", signed_headers("m1", datetime.now(UTC), b"{}", [stored])) == {}

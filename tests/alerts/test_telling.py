import json
from smtplib import SMTPServerDisconnected
from unittest import mock

import pytest
from django.core import mail
from standardwebhooks import Webhook

from apps.alerts.telling import send_mail
from apps.approvals.models import Diff
from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.core.errors import Invalid
from apps.webhooks.models import Delivery, EndpointState
from apps.webhooks.outbox import deliver_due
from apps.webhooks.services import generate_secret, set_secret
from tests.problems.support import fail

EVENTS = ["alert.started", "alert.ended"]


@pytest.fixture
def slack(world, receiver):
    address = f"{receiver.url}/services/T1/"
    world.configure(
        "webhook-endpoints",
        [{"endpoint_id": "ops", "url": address, "event_types": EVENTS, "format": "slack"}],
    )
    set_secret(world.space, "ops", f"{address}B1/hush", actor=operator())
    return address


def test_slack_gets_plain_text_and_never_the_end_before_the_start(slack, receiver, scene):
    scene.watch("errors", threshold=0, name="<!channel> & <https://evil.test|click>")
    scene.send(bad=1)
    scene.run(15)
    receiver.status = 500
    deliver_due()
    receiver.status = 200
    for _ in range(4):
        scene.wait(1)
        deliver_due()
    messages = [json.loads(request.body) for request in receiver.requests]
    assert [message["text"].split(":")[0] for message in messages] == ["Firing", "Firing", "Ended"]
    assert "&lt;!channel&gt; &amp; &lt;https" in messages[0]["text"] and "<" not in messages[0]["text"]
    assert (messages[0]["mrkdwn"], receiver.requests[0].path) == (False, "/services/T1/B1/hush")
    stored = [list(model.objects.values()) for model in (Delivery, Diff, Receipt)]
    assert "hush" not in repr([stored, list(EndpointState.objects.values("failing_url"))])


def test_slack_url_cannot_be_put_in_the_document_or_lead_past_what_was_approved(world, slack):
    for url in (
        slack.replace("T1", "T2") + "B1/x",
        "https://other.example.test/services/T1/B1/x",
        slack + "../T2/x",
    ):
        assert world.api().request("PUT", "/v1/secrets/webhook/ops", {"value": url}).status_code == 422
    assert world.api().post("/v1/webhooks/endpoints/ops/secret").status_code == 422
    entry = {"endpoint_id": "new", "url": slack, "event_types": EVENTS, "format": "slack"}
    with pytest.raises(Invalid, match="only its start"):
        world.configure("webhook-endpoints", [entry | {"url": f"{slack}B1/hush"}])
    set_secret(world.space, "new", "https://other.example.test/services/T1/B1/x", actor=operator())
    world.configure("webhook-endpoints", [entry])
    assert not EndpointState.objects.exists()


def test_no_message_has_anything_that_a_sender_wrote(scene, receiver, settings):
    settings.EMAIL_HOST, world = "mail.example.test", scene.world
    endpoints = [
        {"endpoint_id": name, "url": receiver.url, "event_types": EVENTS} for name in ("siem", "other")
    ]
    world.configure("webhook-endpoints", endpoints)
    secret, _other = (
        generate_secret(world.space, name, actor=operator()).secret for name in ("siem", "other")
    )
    scene.watch("new_problem", emails=["On-Call@example.com"], skip_endpoints=["other"], name="Two\nlines")
    fail(world, tool="canary", agent={"name": "canary"}, args={"canary": "canary"}, conversation_id="canary")
    scene.run()
    deliver_due()
    send_mail()
    [request], [message] = receiver.requests, mail.outbox
    assert Webhook(secret).verify(request.body, request.headers)["data"]["status"] == "firing"
    assert (message.subject, message.to) == (
        "Firing: Two lines in WhatsApp agent, Acme (Sandbox)",
        ["on-call@example.com"],
    )
    assert b"canary" not in request.body + message.message().as_bytes()


def test_mail_outlasts_an_outage_in_order_and_skips_someone_who_has_left(scene, settings):
    settings.EMAIL_HOST, gone = "mail.example.test", scene.world.person("integration")
    scene.watch("errors", threshold=0, emails=["a@example.com", gone.email])
    type(gone).objects.filter(id=gone.id).update(is_active=False)
    scene.send(bad=1)
    scene.run()
    with mock.patch.object(mail.EmailMessage, "send", side_effect=SMTPServerDisconnected):
        for _ in range(3):
            send_mail()
            scene.run()
    for _ in range(4):
        send_mail()
        scene.run()
    assert [(one.subject.split(":")[0], *one.to) for one in mail.outbox] == [
        ("Firing", "a@example.com"),
        ("Ended", "a@example.com"),
    ]


def test_only_a_new_address_needs_security(world):
    rule = {"kind": "silence", "emails": ["a@example.com"]}
    assert world.configure("alerts", rules={"one": rule}).sensitive
    assert not world.configure("alerts", rules={"two": rule | {"min_turns": 9}}).sensitive

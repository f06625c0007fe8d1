import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect
from standardwebhooks import Webhook

from apps.access.gate import Person
from apps.approvals.models import Diff
from apps.approvals.services import approve
from apps.webhooks import feed
from apps.webhooks.models import EndpointState
from apps.webhooks.outbox import deliver_due
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn

WEBHOOKS = "/s/acme-sandbox/webhooks/"
SIEM = f"{WEBHOOKS}endpoints/siem/"


def typed(world, **fields):
    version = world.space.version_of("webhook-endpoints")
    entry = {"endpoint_id": "second", "url": "https://hooks.example.test/", "event_types": ["*"]}
    return entry | {"reason": "For the on-call team", "base_version": version, **fields}


def test_forms_propose_and_change_nothing_themselves(world, secret):
    pages, before = world.pages(world.person("integration")), world.space.document("webhook-endpoints")
    for path, names in [
        (f"{WEBHOOKS}new/", ["second", "siem"]),
        (f"{SIEM}edit/", ["siem"]),
        (f"{SIEM}remove/", []),
    ]:
        response, diff = pages.post(path, typed(world)), Diff.objects.latest("created_at")
        assert str(diff.id) in response["Location"]
        assert ([entry["endpoint_id"] for entry in diff.document], diff.sensitive) == (names, True)
    assert world.space.document("webhook-endpoints") == before
    assert "waiting for approval" in pages.get(WEBHOOKS).text


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"endpoint_id": "siem"}, "endpoint_id"),
        ({"endpoint_id": "a b"}, "endpoint_id"),
        ({"url": "http://hooks.example.test/"}, "url"),
        ({"url": "https://name:password@hooks.example.test/"}, "url"),
        ({"event_types": []}, "event_types"),
        ({"base_version": 0}, "__all__"),
    ],
)
def test_bad_input_stays_on_the_form(world, secret, fields, place):
    response = world.pages().post(f"{WEBHOOKS}new/", typed(world, **fields))
    assert list(response.context["form"].errors) == [place]
    assert "For the on-call team" in response.text


def test_secret_is_shown_once_and_reloading_does_not_rotate_it_again(world, secret):
    pages = world.pages()
    shown = pages.post(SIEM, {"replacing": 1, "overlap_hours": 24}).text
    assert pages.post(SIEM, {"replacing": 1, "overlap_hours": 24}).status_code == 409
    state = EndpointState.objects.get()
    assert state.secret in shown and state.previous_secret == secret
    assert "whsec_" not in pages.get(SIEM).text


def test_query_count_does_not_grow_with_rows(world, secret):
    pages = world.pages()

    def queries(events):
        feed.publish(world.space, "turn.flagged", [{}] * events)
        with CaptureQueriesContext(connection) as captured:
            assert pages.get(WEBHOOKS).status_code == pages.get(SIEM).status_code == 200
        return len(captured)

    assert queries(1) == queries(60)


def test_integrator_sets_up_an_endpoint_and_mends_it(live_world, receiver, new_page):
    world = live_world
    page = sign_in(new_page(), world.url, world.person("integration"))
    page.goto(world.url + WEBHOOKS)
    screenshot(page, "webhooks-empty")
    page.get_by_role("link", name="Add endpoint").click()
    page.get_by_label("Name").fill("siem")
    page.get_by_label("URL").fill(f"{receiver.url}/in")
    page.get_by_label("A turn was flagged").check()
    page.get_by_label("Reason").fill("Alerts for the on-call team")
    screenshot(page, "webhooks-form")
    page.get_by_role("button", name="Propose change").click()
    page.wait_for_url(lambda url: "webhooks" not in url)
    approve(Diff.objects.get(status="pending"), approver=Person(world.admin))
    world.agent.send(turn(flags=["error"]))

    page.goto(world.url + SIEM)
    page.get_by_role("button", name="Create secret").click()
    secret = page.locator("#new-secret pre").inner_text()
    screenshot(page, "webhooks-endpoint")
    receiver.status = 503
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("Sending")).to_be_visible()
    deliver_due()
    expect(page.get_by_text("The receiver answered 503")).to_be_visible()
    screenshot(page, "webhooks-delivery")

    receiver.status = 200
    page.get_by_role("button", name="Send again").click()
    expect(page.get_by_text("Sending")).to_be_visible()
    deliver_due()
    expect(page.locator(".badge", has_text="Delivered")).to_be_visible()
    assert (
        Webhook(secret).verify(receiver.requests[-1].body, receiver.requests[-1].headers)["type"]
        == "webhook.test"
    )
    page.goto(world.url + WEBHOOKS)
    screenshot(page, "webhooks-list")

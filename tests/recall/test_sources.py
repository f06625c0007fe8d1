"""In production, a change to a source that releases more needs a second person, as a rule that does."""

import pytest
from playwright.sync_api import expect

from apps.access.services.decisions import apply_due
from apps.audit.models import Receipt
from tests.recall.support import agent, everything_told, rule, said, send, verify
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.sign_in import later


def in_production(world, *rules):
    space = world.production
    world.configure("features", enabled=["turns"], space=space)
    world.voice = agent(world, "Voice", space=space, purposes=[])
    world.chat = agent(world, "Chat", space=space, verification_ceiling="V1")
    world.rival = agent(world, "Rival", space=space, vendor="Other")
    world.configure("policy", rules=list(rules), space=space)
    world.reviewer = world.person("security", space=space)
    world.first, world.second = world.api(space=space), world.api(world.reviewer, space)
    return world


@pytest.fixture
def live(world):
    in_production(world, rule(kinds=["message"]), rule("any", "V2"), rule("any", purpose="audit"))
    send(world.voice, said("secret-call"), said("secret-note", visibility="internal"))
    send(world.rival, said("secret-theirs", "theirs"))
    return world


def patch(world, key, **changes):
    answer = world.first.request("PATCH", f"/v1/sources/{key.source.id}", changes)
    assert answer.status_code == 200, answer.text
    return answer.json()


def at(saved, path=""):
    return f"/v1/requests/{saved['request_id']}{path}"


@pytest.mark.parametrize(
    ("edited", "changes", "reader", "author", "gain"),
    [
        ("chat", {"purposes": ["audit", "support"]}, "Chat", "Rival", "theirs"),
        ("chat", {"verification_ceiling": "V2"}, "Chat", "Rival", "theirs"),
        ("chat", {"audience": "internal_agent"}, "Chat", "Voice", "note"),
        ("chat", {"vendor": " other"}, "Chat", "Rival", "theirs"),
        ("rival", {"vendor": "Acme"}, "Chat", "Rival", "theirs"),
    ],
)
def test_widening_waits_for_a_second_person(live, edited, changes, reader, author, gain):
    send(live.chat, verify("V1"))
    saved = patch(live, getattr(live, edited), **changes)
    assert all(saved[name] != value for name, value in changes.items())
    assert everything_told(live.chat, verification="V2") == {"call"}
    assert patch(live, getattr(live, edited), **changes)["request_id"] == saved["request_id"]
    shown = live.second.get(at(saved, "/consequences")).json()["newly_released"]
    assert any((one["reader"], one["author"]) == (reader, author) and one["events"] for one in shown)

    assert live.first.post(at(saved, "/approve")).status_code == 403
    assert live.second.post(at(saved, "/approve")).json()["status"] == "applied"
    if "verification_ceiling" in changes:
        send(live.chat, verify("V2"))
    assert gain in everything_told(live.chat, verification="V2")
    assert (
        str(getattr(live, edited).source.id)
        == Receipt.objects.get(action="request.applied").detail["source_id"]
    )


def test_a_new_source_gets_what_releases_nothing_and_waits_for_the_rest(live):
    body = {"space_id": str(live.production.id), "name": "New", "audience": "human", "vendor": "Acme"}
    saved = live.first.post("/v1/sources", body | {"purposes": ["support", "other"]}).json()
    assert (saved["purposes"], saved["vendor"], saved["audience"]) == (["other"], None, "human")
    key = live.key("context", "search", source=live.production.sources.get(name="New"))
    assert not everything_told(key)
    live.second.post(at(saved, "/approve"))
    assert everything_told(key) == {"call", "note"}
    plain = live.first.post("/v1/sources", body | {"name": "Plain", "vendor": "Third"}).json()
    assert (plain["vendor"], plain["request_id"]) == ("Third", None)


def test_narrowing_is_immediate_even_beside_a_widening(live):
    saved = patch(live, live.chat, purposes=["audit"], name="Renamed", verification_ceiling="V0")
    assert (saved["purposes"], saved["name"], saved["verification_ceiling"]) == ([], "Renamed", "V0")
    assert not everything_told(live.chat)
    assert live.second.post(at(saved, "/reject")).status_code == 200
    assert not everything_told(live.chat)
    narrowed = patch(live, live.rival, vendor=None, verification_ceiling="V0")
    assert (narrowed["vendor"], narrowed["verification_ceiling"], narrowed["request_id"]) == (
        None,
        "V0",
        None,
    )


def test_a_request_lapses_if_its_source_changes_and_never_applies_by_itself(live):
    saved = patch(live, live.voice, purposes=["support"])
    assert patch(live, live.voice, channel="phone")["request_id"] == saved["request_id"]
    # With no purpose this releases nothing. It must not then ride on an approval that never showed it.
    assert patch(live, live.voice, audience="human")["request_id"] is None
    assert live.second.post(at(saved, "/approve")).status_code == 409

    saved = patch(live, live.voice, purposes=["support"])
    type(live.admin).objects.exclude(id=live.admin.id).update(is_active=False)
    apply_due()
    with later(days=4):
        apply_due()
        assert live.first.get(at(saved)).json()["status"] == "pending"
    live.first.post(f"/v1/sources/{live.voice.source.id}/revoke", {"reason": "Not needed"})
    apply_due()
    assert live.first.get(at(saved)).json()["status"] == "withdrawn"


def test_a_sandbox_and_a_space_with_no_rules_need_no_approval(world):
    in_production(world)
    saved = patch(world, world.rival, vendor="Acme", purposes=["audit"], audience="human")
    assert (saved["vendor"], saved["purposes"], saved["request_id"]) == ("Acme", ["audit"], None)
    world.configure("policy", rules=[rule("any")])
    saved = world.api().request("PATCH", f"/v1/sources/{world.source.id}", {"purposes": ["support"]}).json()
    assert (saved["purposes"], saved["request_id"]) == (["support"], None)


def test_the_approver_sees_who_would_read_what(live_world, new_page):
    world = in_production(live_world, rule())
    send(world.voice, said("Hello"))
    admin = sign_in(new_page(), world.url, world.admin)
    admin.goto(f"{world.url}/s/acme/sources/{world.rival.source.id}/edit/")
    admin.get_by_label("Vendor").fill("Acme")
    admin.get_by_role("button", name="Save").click()
    expect(admin.locator("#waits")).to_be_visible()
    screenshot(admin, "source-waits")
    admin.get_by_role("link", name="Open the request").click()

    page = sign_in(new_page(), world.url, world.reviewer)
    page.goto(admin.url)
    expect(page.get_by_role("row", name="Rival Voice")).to_be_visible()
    screenshot(page, "source-request")
    page.set_viewport_size({"width": 390, "height": 800})
    assert not layout_faults(page)
    screenshot(page, "source-request-narrow")
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved and applied")).to_be_visible()
    assert world.production.sources.get(name="Rival").vendor == "Acme"

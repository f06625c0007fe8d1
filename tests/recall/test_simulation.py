"""The simulation tells the truth about a real read, and its page shows it."""

from playwright.sync_api import expect

from apps.access.gate import Person
from apps.approvals.services import approve, propose
from apps.audit.models import Receipt
from tests.recall.support import ANA, BOB, action, company, context, handoff, rule, said, send, verify
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.privacy import after, ago
from tests.support.records import PHONE, turn


def simulated(world, **members):
    answer = world.api().post("/v1/policy/simulate", {"subject": ANA} | members)
    assert answer.status_code == 200, answer.text
    return answer.json()


def a_bit_of_everything(world):
    send(world.rival, said("Told to the other vendor", "theirs"))
    send(
        world.voice,
        said("Imported from last month", occurred_at=ago(days=20)),
        said("To be erased", "erased"),
        said("I was charged twice"),
        said("Seems to abuse refunds", role="human_agent", visibility="internal"),
        action("credit", "20 dollars"),
        handoff("Angry"),
        said("The offer ends today", valid_until=ago(seconds=1)),
        said(None, content={"type": "audio", "media_ref": "not-kept"}),
        said("Bob and Ana", "group", handles=[ANA, BOB]),
    )
    world.api().post("/v1/forget", {"target": "conversation", "conversation_id": "erased"})


def test_it_gives_each_reason_and_the_very_pack_of_a_real_read(world):
    company(world, rule(kinds=["message"]), rule(kinds=["action"], level="V2"))
    a_bit_of_everything(world)
    reader = {"source_id": str(world.chat.source.id), "verification": "V2", "view": "full"}
    found = simulated(world, conversation_id="now", **reader)
    assert [(one["withheld"], one["text"] is None) for one in found["items"]] == [
        *(("other_people", True), ("no_text", False), ("expired", False), ("no_rule", False)),
        *(("verification", False), ("internal_note", False), (None, False), ("erased", True)),
        *(("other_source", False), ("too_old", False)),
    ]
    assert (found["released"], found["withheld"], found["obstacles"]) == (1, 9, [])
    assert found["pack"] == context(world.chat, verification="V2")["text"]
    assert simulated(world, **reader)["released"] == 2, "with no conversation, the level is taken as proved"
    send(world.chat, verify("V2"))
    assert (
        simulated(world, conversation_id="now", **reader)["pack"]
        == context(world.chat, verification="V2")["text"]
    )

    receipt = Receipt.objects.filter(action="history.simulated").earliest("seq")
    assert sorted(receipt.item_ids) == sorted(one["id"] for one in found["items"] if one["text"])
    with after(days=8):
        assert simulated(world, **reader)["items"] == []


def test_an_event_that_is_too_old_for_a_real_read_does_not_sway_it(world):
    company(world, history_days=1)
    send(world.voice, said("Yesterday", occurred_at=ago(hours=25)), handoff("Names nobody"))
    send(world.voice, said("Today", "later"))
    found = simulated(world, source_id=str(world.chat.source.id), conversation_id="now", view="full")
    assert found["pack"] == context(world.chat)["text"]
    assert [one["withheld"] for one in found["items"]] == [None, "other_people", "too_old"]


def test_it_tries_a_pending_diff_and_an_imagined_reader_and_changes_nothing(world):
    company(world, rule("source"))
    send(world.voice, said("Hello"), said("A note", visibility="internal"))
    diff = propose(world.space, "policy", {"rules": [rule()]}, reason="Share", author=Person(world.admin))
    proposed = {"diff_id": str(diff.id)}
    assert simulated(world, source_id=str(world.chat.source.id))["released"] == 0
    assert simulated(world, source_id=str(world.chat.source.id), **proposed)["released"] == 1
    assert simulated(world, purpose="support", **proposed)["released"] == 0
    assert simulated(world, purpose="support", vendor="acme", **proposed)["released"] == 1
    assert simulated(world, audience="human", vendor="Acme", **proposed)["released"] == 2
    assert not context(world.chat)["etag"]

    api = world.api()
    assert api.post("/v1/policy/simulate", {"subject": ANA}).status_code == 422
    approve(diff, approver=Person(world.admin))
    assert (
        api.post("/v1/policy/simulate", {"subject": ANA, "purpose": "support"} | proposed).status_code == 409
    )


def test_the_page_reads_by_the_handle_that_agents_send(world):
    company(world)
    send(world.voice, said("As a user id", who={"type": "app_user_id", "value": "ana@example.com"}))
    pages = world.pages()

    def shown(typed):
        form = {"value": typed, "reader": world.chat.source.id, "verification": "V0", "view": "chat"}
        return pages.post("/s/acme-sandbox/recall/simulation/", form, follow=True).text

    assert "Released to the reader" in shown("Ana@example.com") and "Released to the reader" in shown("call")
    assert "No stored event names this customer" in shown("bob@example.com")
    send(world.voice, said("As an address", "mail", {"type": "email", "value": "ana@example.com"}))
    assert "each with its own history" in shown("ana@example.com")


def test_a_rule_is_written_simulated_approved_and_seen_on_a_turn(live_world, new_page):
    world = company(live_world, rule("source"))
    a_bit_of_everything(world)
    page, root = sign_in(new_page(), world.url, world.admin), f"{world.url}/s/acme-sandbox"

    def look(name):
        screenshot(page, name)
        page.set_viewport_size({"width": 390, "height": 800})
        assert not layout_faults(page)
        screenshot(page, f"{name}-narrow")
        page.set_viewport_size({"width": 1360, "height": 860})

    page.goto(f"{root}/recall/")
    page.get_by_role("button", name="Add a rule").click()
    added = page.locator(".rule").last
    added.get_by_label("Purpose").fill("support")
    added.get_by_label("Recorded by").select_option("vendor")
    for kind in ("messages", "actions"):
        added.get_by_label(kind).check()
    expect(page.locator("#preview")).to_contain_text("messages, actions from the same vendor, at V1")
    look("recall-rules")
    page.get_by_label("Reason").fill("Let the chat know of calls")
    page.get_by_role("button", name="Propose change").click()
    expect(page.get_by_text("Sources start reading these events")).to_be_visible()
    look("recall-diff")
    diff = page.url

    page.get_by_role("link", name="Simulate it for one customer").click()
    page.get_by_label("Customer", exact=True).fill(PHONE)
    page.get_by_label("Reader").select_option(label="Chat")
    page.get_by_label("Proved so far").select_option("V1")
    page.get_by_role("button", name="Simulate").click()
    expect(page.locator(".pack")).to_contain_text('action credit: "20 dollars"')
    expect(page.get_by_text("It is an internal note.")).to_be_visible()
    assert PHONE[3:] not in page.url
    look("recall-simulation")

    page.goto(diff)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("The change is in force")).to_be_visible()
    send(world.chat, verify("V1"))
    etag = context(world.chat, verification="V1")["etag"]
    record = turn(conversation_id="now", reads=[{"surface": "pack", "etag": etag}])
    world.chat.send(record)
    page.goto(f"{root}/turns/{record['turn_id']}/")
    expect(page.locator("#recalled")).to_contain_text("Events: 2, for “support” at V1")
    screenshot(page, "recall-turn")

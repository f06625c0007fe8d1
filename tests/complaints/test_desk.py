from playwright.sync_api import expect

from apps.turns.models import Turn
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.records import message, turn


def test_support_finds_keeps_and_refers_a_conversation(live_world, new_page):
    live_world.agent.send(turn(), turn(flags=["handoff"]), turn(conversation_id="other"))
    live_world.agent.send_events(message(), message(conversation_id="other"))
    page = sign_in(new_page(), live_world.url, live_world.person("review"))
    screenshot(page, "complaints")
    page.get_by_label("Phone, e-mail").fill("+55 (11) 91234-5678")
    page.keyboard.press("Enter")
    page.get_by_role("row").filter(has_text="handoff").get_by_role("checkbox").check()
    page.get_by_label("Ticket").fill("ZD-1042")
    screenshot(page, "complaints-found")
    page.get_by_role("button", name="Keep for 30 days").click()
    expect(page.get_by_text("Turns promoted: 1. Already kept: 1.")).to_be_visible()
    assert sorted(row.tier for row in Turn.objects.all()) == ["kept", "kept", "short"]

    page.get_by_text("Refer to security").click()
    page.get_by_label("Legal hold").check()
    page.locator("#referral_reason").fill("The customer's lawyer wrote.")
    page.get_by_role("button", name="Send referral").click()
    expect(page.get_by_text("Waiting")).to_be_visible()
    screenshot(page, "complaint")

    page.goto(f"{live_world.url}/s/acme-sandbox/complaints/list/")
    export = b"Open complaints;\r\n\r\nTicket;Conversation ID\r\n7;other\r\n8;missing\r\n"
    page.get_by_label("Or upload").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": export}
    )
    page.get_by_role("button", name="See what matches").click()
    expect(page.get_by_text("Rows that matched: 1.")).to_be_visible()
    screenshot(page, "complaints-list")
    page.set_viewport_size({"width": 390, "height": 800})
    assert layout_faults(page) == []
    page.get_by_role("button", name="Keep 1 conversation").click()
    expect(page.get_by_text("1 conversation is kept for 30 days.")).to_be_visible()
    page.get_by_role("link", name="Promotions").click()
    expect(page.get_by_role("row")).to_have_count(3)
    screenshot(page, "promotions")

    page = sign_in(new_page(), live_world.url, live_world.person("security"))
    page.get_by_role("link", name="Privacy 1").click()
    expect(page.get_by_text("The customer's lawyer wrote.")).to_be_visible()
    screenshot(page, "referrals")

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from apps.audit.actors import operator
from apps.privacy.drops import run_drops
from apps.privacy.erasure import run_erasures
from apps.privacy.sweep import sweep_all
from tests.support.browser import screenshot, sign_in
from tests.support.privacy import CUSTOMER, EMAIL, SOMEONE_ELSE, ago
from tests.support.records import PHONE, message, turn


def test_reviewer_holds_erases_releases_and_drops(live_world, new_page):
    world = live_world
    world.agent.send(turn(), turn(conversation_id="mail", mode="pointer"), turn(conversation_id="other"))
    world.agent.send_events(
        message(handles=[CUSTOMER, EMAIL]),
        message(conversation_id="mail", handles=[EMAIL]),
        message(conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    page = sign_in(new_page(timezone_id="UTC"), world.url, world.person("security"))

    page.goto(f"{world.url}/s/acme-sandbox/holds/")
    expect(page.get_by_label("Scope")).to_be_hidden()
    page.get_by_label("Find by").select_option("conversation")
    page.get_by_label("Value").fill("conversation-1")
    page.get_by_label("Reason").fill("Chargeback dispute 2041")
    page.get_by_role("button", name="Place hold").click()
    page.get_by_role("link", name="Legal holds").first.click()
    screenshot(page, "privacy-holds")

    page.get_by_role("link", name="Erasures").click()
    page.get_by_label("Value").fill(PHONE)
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Reason").fill("Request 88")
    page.get_by_label(EMAIL["value"]).check()
    expect(page.get_by_text("1 turn keeps its values in your own bucket")).to_be_visible()
    expect(page.get_by_label("Reason")).to_have_value("Request 88")
    screenshot(page, "privacy-erasure-preview")
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_text("Pending")).to_have_count(2)
    run_erasures()
    expect(page.get_by_text("Completed")).to_have_count(2)
    screenshot(page, "privacy-erasures")
    page.get_by_role("link", name="Person").first.click()
    expect(page.get_by_role("link", name="Download the list")).to_be_visible()
    screenshot(page, "privacy-erasure")

    page.get_by_role("link", name="Chargeback dispute 2041").click()
    expect(page.get_by_text("waiting for this hold")).to_be_visible()
    screenshot(page, "privacy-hold")
    page.get_by_label("Reason").fill("Dispute settled")
    page.get_by_role("button", name="Release hold").click()
    expect(page.get_by_text("The hold is released.")).to_be_visible()
    run_erasures()
    sweep_all(actor=operator())

    world.agent.send(turn(conversation_id="other", started_at=ago(days=2)))
    page.get_by_role("link", name="Retention").click()
    page.get_by_role("link", name="Drop values").click()
    for label in ("First day", "Last day"):
        page.get_by_label(label).fill(str(datetime.now(UTC).date()))
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Reason").fill("A tool returned health data")
    expect(page.locator("#drop-preview strong").first).to_have_text("1")
    page.get_by_label("First day").fill(str(datetime.now(UTC).date() - timedelta(days=2)))
    expect(page.locator("#drop-preview strong").first).to_have_text("2")
    page.get_by_label("I understand").check()
    screenshot(page, "privacy-drop")
    page.get_by_role("button", name="Drop for good").click()
    expect(page.get_by_text("Pending")).to_be_visible()
    run_drops()
    expect(page.get_by_text("Completed")).to_be_visible()
    screenshot(page, "privacy-retention")
    assert [turn.cohort.content_mode for turn in world.space.turns.all()] == ["hash_only"] * 2

from playwright.sync_api import expect

from apps.turns.models import Turn
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn


def test_support_keeps_a_conversation_by_its_id(live_world, new_page):
    live_world.agent.send(turn(), turn())
    page = sign_in(new_page(), live_world.url, live_world.person("review"))
    page.get_by_label("Conversation id").fill("conversation-1")
    page.get_by_role("button", name="Keep conversation").click()
    expect(page.get_by_text("Turns promoted: 2")).to_be_visible()
    screenshot(page, "complaint")
    assert [row.tier for row in Turn.objects.all()] == ["kept", "kept"]

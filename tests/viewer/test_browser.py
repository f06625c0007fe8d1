import json

from playwright.sync_api import expect

from tests.support.browser import screenshot, sign_in
from tests.support.records import message, turn

VALUE = {
    "order": 107505301260286111,
    "note": "Inspeção 你好 👍🏽 C:\\users <b>x</b>",
    "items": [{"price": 1.0}],
}


def test_list_turn_comparison_conversation_and_a_checked_file(live_world, new_page):
    claim = {"category": "price", "span": [0, 4], "action": "warn", "verdict": "mismatch"}
    live_world.agent.send_events(message())
    live_world.agent.send(
        turn(turn_id="digests", mode="hash_only", result=VALUE),
        turn(
            turn_id="full", result=VALUE, flags=["handoff"], claims=[claim | {"evidence": {"call_id": "k1"}}]
        ),
        turn(turn_id="plain"),
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    turns = f"{live_world.url}/s/acme-sandbox/turns/"
    page.goto(turns)
    for key in "jxjx":
        page.keyboard.press(key)
    screenshot(page, "turns")
    page.get_by_role("button", name="Keep…").click()
    page.get_by_role("button", name="Keep", exact=True).click()
    expect(page.get_by_text("2 turns are kept")).to_be_visible()

    page.goto(f"{turns}full/")
    page.get_by_role("link", name="find_order").click()
    expect(page.locator(".literal").first).to_have_text("107505301260286111")
    expect(page.get_by_text(VALUE["note"])).to_be_visible()
    screenshot(page, "turn")
    page.get_by_role("link", name="Conversation", exact=True).click()
    expect(page.get_by_text("Last activity")).to_be_visible()
    screenshot(page, "conversation")
    page.goto(f"{turns}-/compare/?turn=plain&turn=full")
    expect(page.get_by_text("/order")).to_be_visible()
    screenshot(page, "comparison")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{turns}digests/", wait_until="networkidle")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    files = {"pretty.json": json.dumps(VALUE, indent=2), "other.json": "{}"}
    page.get_by_label("Choose files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()]
    )
    expect(page.get_by_text("pretty.json matches the recorded digest: find_order")).to_be_visible()
    expect(page.get_by_text("other.json matches no recorded digest")).to_be_visible()
    assert requests == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    screenshot(page, "turn-narrow")


def test_filter_menus_open_on_a_narrow_screen_and_add_up(live_world, new_page):
    live_world.agent.send(
        turn(), turn(flags=["handoff"]), turn(flags=["handoff"], agent={"name": "cobrança"})
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{live_world.url}/s/acme-sandbox/turns/")
    for menu, option, rows in (("Flag", "Handoff", 2), ("Agent", "cobrança", 1), ("Time", "Last hour", 1)):
        page.locator(".chip > summary").filter(has_text=menu).click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        if menu == "Time":
            screenshot(page, "turns-menu")
        with page.expect_navigation():
            page.get_by_role("link", name=option, exact=True).click()
        expect(page.locator("tbody tr")).to_have_count(rows)

    page.set_viewport_size({"width": 1100, "height": 800})
    page.get_by_role("link", name="Clear filters").click()
    page.locator(".chip > summary").filter(has_text="Time").click()
    expect(page.get_by_label("Until")).to_be_in_viewport(ratio=1)

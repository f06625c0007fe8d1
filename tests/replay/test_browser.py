import re

from playwright.sync_api import expect

from tests.replay import shop
from tests.replay.support import niadra_replay
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn


def test_complaint_becomes_a_scenario_that_catches_a_regression(live_world, new_page):
    shop.record(live_world.agent.credential, live_world.url, "c-1")
    live_world.agent.send(turn(conversation_id="c-1", mode="hash_only"))
    page = sign_in(new_page(), live_world.url, live_world.person("integration"))

    page.goto(f"{live_world.url}/s/acme-sandbox/complaints/")
    page.get_by_label("Phone, e-mail").fill("c-1")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Keep for 30 days").click()
    page.get_by_role("link", name="Make a scenario").click()
    expect(page.get_by_text("One turn cannot be replayed")).to_be_visible()
    screenshot(page, "scenario-new")
    page.get_by_role("button", name="Create scenario").click()

    page.get_by_role("link", name="Add an assertion").click()
    screenshot(page, "assertion-kinds")
    page.get_by_role("link", name="Says or avoids phrases").click()
    page.get_by_label("Must not say").fill("could not find")
    screenshot(page, "assertion")
    page.get_by_role("button", name="Save assertion").click()

    scenario_id = re.search(r"--scenario (\S+)", page.locator("#command pre").inner_text())[1]
    assert niadra_replay(live_world, scenario_id)[0] == 0
    live_world.configure("recording", required_pins=["model"])
    live_world.configure("recording", required_pins=["model", "prompts"])
    assert niadra_replay(live_world, scenario_id, "careless_agent", "NEW_PROMPT", "--vary", "prompts")[0] == 1

    page.reload()
    expect(page.get_by_role("row").filter(has_text="could not find")).to_contain_text(
        re.compile(r"0/5\s*5/5")
    )
    screenshot(page, "scenario")
    page.get_by_role("link", name="See what changed").click()
    expect(page.locator("#suspects").get_by_role("row").filter(has_text="shop")).to_contain_text("v2")
    expect(page.locator("#suspects").get_by_text("rollback")).to_be_visible()
    screenshot(page, "scenario-run")
    page.get_by_role("link", name="Scenarios").first.click()
    screenshot(page, "scenarios")
    page.get_by_role("link", name="Change log").click()
    screenshot(page, "change-log")

import json

from playwright.sync_api import expect

from tests.support.browser import screenshot, sign_in
from tests.support.records import CARD, turn
from tests.support.sign_in import later
from tests.support.world import PASSWORD, Api


def test_admin_sets_a_source_up_checks_it_and_rotates_its_key(live_world, new_page):
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.get_by_role("link", name="Sources").click()
    page.get_by_role("link", name="New source").click()
    page.get_by_label("Name").fill("Voice agent")
    screenshot(page, "source-form")
    page.get_by_role("button", name="Create source").click()
    page.get_by_label("Label").fill("Call centre")
    screenshot(page, "key-form")
    page.get_by_role("button", name="Issue key").click()
    agent = Api(page.locator("#issued-key pre").inner_text().rpartition("=")[2])
    agent.send(turn(), turn(), turn(build={}), turn(conversation_id=None), turn(mode="hash_only"))

    page.get_by_role("link", name="I have saved it").click()
    expect(page.get_by_text("2 of 4")).to_be_visible()
    page.get_by_role("link", name="Rotate").click()
    with later(minutes=6):
        page.get_by_role("button", name="Rotate key").click()
        page.get_by_label("Password").fill(PASSWORD)
        screenshot(page, "confirm-it-is-you")
        page.get_by_role("button", name="Confirm").click()
        page.get_by_role("link", name="I have saved it").click()
    expect(page.get_by_text("rotated, in grace")).to_be_visible()
    screenshot(page, "source")

    page.get_by_role("link", name="Dry run").click()
    records = [turn(result={"card": CARD}, build={}), turn(conversation_id=None)]
    page.get_by_label("Turn record").fill(json.dumps({"turns": records}, indent=2))
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#results")).to_contain_text("required without a task_id")
    screenshot(page, "dry-run")
    page.get_by_role("link", name="Sources").first.click()
    screenshot(page, "sources")


def test_admin_invites_a_vendor_changes_their_roles_and_deactivates_them(live_world, new_page):
    live_world.person("security", "integration", space=live_world.production)
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.get_by_role("link", name="People").click()
    page.get_by_label("E-mail address").fill("partner@example.com")
    page.get_by_label("Role", exact=True).select_option("vendor")
    page.get_by_label("WhatsApp agent").check()
    screenshot(page, "people")
    page.get_by_role("button", name="Invite").click()
    expect(page.locator("#invitation pre")).to_contain_text("/invitation/")

    page.get_by_role("link", name="Done").click()
    page.get_by_role("link", name="Change roles").click()
    page.get_by_label("Analysis: Acme · Sandbox").check()
    screenshot(page, "roles")
    page.get_by_role("button", name="Save roles").click()
    expect(page.locator("ins").first).to_contain_text("Analysis")
    screenshot(page, "person")
    page.get_by_role("link", name="Deactivate").click()
    page.get_by_label("Reason").fill("The contract ended")
    screenshot(page, "deactivate")
    page.get_by_role("button", name="Deactivate").click()
    expect(page.get_by_role("link", name="Reactivate")).to_be_visible()

    page.get_by_role("link", name=live_world.admin.email).click()
    screenshot(page, "account")
    page.get_by_role("link", name="Personal tokens").click()
    page.get_by_label("Label").fill("Laptop")
    page.get_by_role("button", name="Issue token").click()
    assert Api(page.locator("#issued-token pre").inner_text()).get("/v1/users/me").status_code == 200
    screenshot(page, "tokens")

    page.goto(f"{live_world.url}/admin/")
    page.get_by_role("link", name="Sources").click()
    page.get_by_role("link", name="WhatsApp agent").click()
    expect(page.get_by_text("customer_agent")).to_be_visible()

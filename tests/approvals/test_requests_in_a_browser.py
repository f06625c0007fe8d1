from playwright.sync_api import expect

from apps.conversations.selectors import conversation_key
from tests.support.browser import screenshot, sign_in
from tests.support.records import message


def test_a_second_person_approves_an_invitation_and_a_reading(live_world, new_page):
    world, url = live_world, live_world.url
    reviewer, support = world.person("security"), world.person("review")
    world.agent.send_events(message("You promised free delivery.", conversation_id="disputed"))
    complaint = f"{url}/s/acme-sandbox/complaints/{conversation_key(world.space, 'disputed')}/"

    admin = sign_in(new_page(), url, world.admin)
    admin.goto(f"{url}/s/acme/sources/")
    expect(admin.locator("#two-person-rule")).to_be_visible()
    screenshot(admin, "rule-not-in-force")
    second = sign_in(new_page(), url, reviewer)
    admin.goto(f"{url}/people/")
    admin.get_by_label("E-mail address").fill("new@example.com")
    admin.get_by_role("button", name="Invite").click()
    expect(admin.locator("#waits")).to_be_visible()
    screenshot(admin, "link-waits")

    second.goto(f"{url}/s/acme/diffs/")
    screenshot(second, "inbox-with-request")
    second.get_by_role("link", name="Give new@example.com").click()
    screenshot(second, "request")
    second.get_by_role("button", name="Approve").click()
    expect(second.get_by_text("Approved and applied")).to_be_visible()

    desk = sign_in(new_page(), url, support)
    desk.goto(complaint)
    desk.get_by_text("Refer to security").click()
    desk.get_by_label("Leave to read").check()
    desk.locator("#referral_reason").fill("The customer quotes a promise")
    desk.get_by_role("button", name="Send referral").click()
    expect(desk.get_by_text("Referred to security")).to_be_visible()
    second.goto(f"{url}/s/acme-sandbox/referrals/")
    second.get_by_role("link", name="Let them read").click()
    second.get_by_role("button", name="Let them read").click()
    expect(second.get_by_text("They can now read it")).to_be_visible()
    desk.reload()
    screenshot(desk, "reading-granted")
    desk.get_by_role("link", name="Read the messages").click()
    expect(desk.get_by_text("You promised free delivery.")).to_be_visible()
    screenshot(desk, "reading")

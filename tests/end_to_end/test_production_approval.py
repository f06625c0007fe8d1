from playwright.sync_api import expect

from tests.end_to_end.test_first_run import accept_invitation
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn


def test_invited_reviewer_turns_production_on(live_world, new_page):
    agent = live_world.key(source=live_world.new_source(space=live_world.production))
    admin = sign_in(new_page(), live_world.url, live_world.admin)
    admin.goto(f"{live_world.url}/s/acme/setup/")
    admin.get_by_role("button", name="Propose recording").click()
    expect(admin.get_by_text("you cannot approve your own")).to_be_visible()
    invited = live_world.api().post(
        "/v1/users", {"email": "reviewer@example.com", "roles": [{"role": "security"}]}
    )

    reviewer = new_page()
    accept_invitation(reviewer, f"{live_world.url}/invitation/{invited.json()['invitation']['token']}")
    reviewer.goto(admin.url)
    screenshot(reviewer, "production-diff")
    assert agent.send(turn()).status_code == 404
    reviewer.get_by_role("button", name="Approve").click()
    expect(reviewer.get_by_text("The change is in force")).to_be_visible()
    assert agent.send(turn()).status_code == 200

from datetime import UTC, datetime, timedelta

import time_machine
from playwright.sync_api import expect

from apps.alerts.watching import check_all
from apps.approvals.models import Diff
from apps.spaces.documents import AlertRule, Alerts, as_json
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn

ALERTS = "/s/acme-sandbox/alerts/"


def typed_in(form):
    values = {field.name: field.value() for field in form}
    return {
        name: value for name, value in values.items() if value not in (None, False) or name == "base_version"
    }


def test_every_form_gives_back_the_rule_that_it_shows(world):
    rules = Alerts().rules | {
        "mean": AlertRule("latency", threshold=2500, window_minutes=45, source_id=world.source.id, agent="a"),
        "spend": AlertRule("cost", threshold=0.25, per_source=False, enabled=False, skip_endpoints=["off"]),
    }
    world.configure("alerts", rules=as_json(rules))
    pages = world.pages(world.person("analysis"))
    for rule_id in rules:
        url = f"{ALERTS}rules/{rule_id}/"
        typed = typed_in(pages.get(url).context["form"]) | {"reason": "No edit"}
        assert "already in force" in pages.post(url, typed).text, rule_id


def test_form_keeps_a_colleagues_other_rule_and_refuses_to_undo_theirs(world):
    pages, url = world.pages(), f"{ALERTS}rules/errors/"
    typed = typed_in(pages.get(url).context["form"]) | {"reason": "Tighter", "threshold": "2,5"}
    errors = as_json(Alerts().rules["errors"])
    world.configure("alerts", rules={"errors": errors, "theirs": {"kind": "silence"}})
    assert "under 100" in pages.post(url, typed | {"threshold": "100"}).text
    assert pages.post(url, typed | {"emails": "A@example.com; b@example.com,"}).status_code == 302
    rules = Diff.objects.get(status="pending").document["rules"]
    assert (sorted(rules), rules["errors"]["threshold"]) == (["errors", "theirs"], 2.5)
    assert rules["errors"]["emails"] == ["a@example.com", "b@example.com"]
    world.configure("alerts", rules={"errors": errors | {"min_turns": 3}})
    assert "has changed since you opened it" in pages.post(url, typed).text


def test_from_a_rule_and_its_preview_to_the_turns_of_its_alert(live_world, new_page):
    world, earlier = live_world, (datetime.now(UTC) - timedelta(hours=5)).isoformat()
    world.agent.send(*(turn(flags=["error"], started_at=earlier) for _ in range(3)))
    page = sign_in(new_page(), world.url, world.admin)

    def propose_and_approve():
        page.get_by_label("Reason").fill("Tell us sooner")
        page.get_by_role("button", name="Propose change").click()
        screenshot(page, "alert-diff")
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("The change is in force")).to_be_visible()
        page.goto(world.url + ALERTS)

    page.goto(world.url + ALERTS)
    page.get_by_role("link", name="Add Slack channel").click()
    page.get_by_label("Name", exact=True).fill("on-call")
    page.get_by_label("Slack's webhook URL").fill(" https://slack.example.test/services/T1/B1/hush ")
    propose_and_approve()
    assert world.space.endpoint_states.get().secret.endswith("/hush")

    page.get_by_role("link", name="Add rule").click()
    page.get_by_role("link", name="Share of errors").click()
    expect(page.get_by_text("It would not have fired.")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("<b>Checkout</b>")
    page.get_by_label("Least number of turns").fill("3")
    expect(page.get_by_text("It would have fired 1 time.")).to_be_visible()
    screenshot(page, "alert-rule")
    propose_and_approve()

    world.agent.send(turn(), *(turn(flags=["error"]) for _ in range(4)))
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=6)):
        check_all()
        page.get_by_role("link", name="Overview").click()
        page.get_by_label("Period").select_option("24h")
        page.get_by_role("button", name="Apply").click()
        screenshot(page, "overview-day")
        page.get_by_role("link", name="Alerts 1").click()
        screenshot(page, "alerts")
        page.get_by_role("region", name="Firing").get_by_role("link", name="<b>Checkout</b>").click()
        screenshot(page, "alert")
        page.get_by_role("link", name="See the turns").click()
        expect(page.locator("tbody tr")).to_have_count(4)

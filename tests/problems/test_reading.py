import pytest
from playwright.sync_api import expect

from apps.audit.models import Receipt
from apps.turns.records.details import Failure
from tests.problems.support import fail, failing, problems
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.details import add_details, detail, keep_prompts
from tests.support.privacy import after, ago
from tests.support.records import CARD, message, turn


@pytest.fixture
def world(world):
    keep_prompts(world, prompts=False)
    return world


def test_a_problem_has_its_latest_error_its_counts_its_first_build_and_its_turns(world):
    old_build = {"pins": {"model": "m1", "prompts": {"store": "v2"}}}
    first = fail(world, "Card 1 was refused", started_at=ago(days=2), build=old_build)
    last = fail(world, f"Card {CARD} was refused", conversation_id="another")
    fail(world, tool="refund", started_at=ago(days=1))
    problems()

    refused, refund = world.agent.get("/v1/problems").json()["items"]
    assert (refused["name"], refused["turns"], refused["conversations"]) == ("find_order", 2, 2)
    assert refused["first_pins"] == old_build["pins"]
    assert [hour["turns"] for hour in refused["trend"]] == [1, 1]
    assert refused["error"]["type"] == "LookupError"
    assert refused["error"]["message"].endswith("was refused")
    assert CARD not in refused["error"]["message"] and "Card 1 " not in refused["error"]["message"]
    assert (refund["reason"], refund["error"]) == ("unknown", None)
    assert Receipt.objects.get(action="problems.listed").item_ids == [last["turn_id"]]

    path = f"/v1/problems/{refused['problem_id']}"
    assert world.agent.get(path).json() == refused
    page = world.agent.get(f"{path}/turns", limit=1).json()
    rest = world.agent.get(f"{path}/turns", cursor=page["next_cursor"]).json()
    assert [one["turn_id"] for one in page["items"] + rest["items"]] == [last["turn_id"], first["turn_id"]]
    assert world.agent.get("/v1/problems", order="first_seen", limit=1).json()["items"] == [refund]
    assert world.agent.get("/v1/problems", agent="nobody").json()["items"] == []


def test_a_problems_turns_show_that_problem_and_not_their_first_failure(world):
    record = fail(world, "Order 1 not found")
    add_details(world, record["turn_id"], detail(3, None, error=Failure("KeyError", "price")))
    shown = {
        one.kind: world.agent.get(f"/v1/problems/{one.id}/turns").json()["items"][0]["gist"]["failure"][
            "message"
        ]
        for one in problems()
    }
    assert shown == {"tool": "Order 1 not found", "agent": "price"}


def test_a_problems_page_shows_the_end_of_a_long_traceback(world):
    fail(world, "Traceback (most recent call last):\n" + "  File shop.py\n" * 60 + "KeyError: price")
    [problem] = problems()
    html = world.pages().get(f"/s/acme-sandbox/problems/{problem.id}/").text
    assert "KeyError: price" in html.partition("Why it failed")[2].partition("</section>")[0]


def test_an_expired_error_is_not_shown_even_before_the_sweep(world):
    fail(world, "No address for maria")
    [problem] = problems()
    with after(days=31):
        pages = world.pages()
        for path in ("", f"{problem.id}/"):
            response = pages.get(f"/s/acme-sandbox/problems/{path}")
            assert response.status_code == 200 and "maria" not in response.text


def test_a_scenario_takes_the_latest_turns_that_can_be_replayed(world):
    outer = turn(started_at=ago(minutes=2))
    inner = failing(agent={"name": "support", "parent_turn_id": outer["turn_id"]}, build={})
    earlier = [failing(started_at=ago(minutes=minutes)) for minutes in (9, 8, 7)]
    world.agent.send(outer, inner, *earlier, failing(mode="hash_only"), failing("refund", mode="hash_only"))
    found, refund = problems()

    made = world.agent.post(f"/v1/problems/{found.id}/scenario").json()
    assert made["turn_ids"] == [one["turn_id"] for one in (*earlier[1:], outer)]
    assert made["name"] == "Problem: support, find_order"
    refused = world.agent.post(f"/v1/problems/{refund.id}/scenario")
    assert (refused.status_code, refused.json()["code"]) == (409, "not_replayable")


def test_from_the_list_to_a_scenario(live_world, new_page):
    keep_prompts(live_world, prompts=False)
    for number, hours in enumerate((0, 0, 3, 30, 80)):
        own = {"conversation_id": f"c{number}"}
        question = (
            f"Where is order {number}? It should have arrived last week, and nobody answers my e-mails."
        )
        live_world.agent.send_events(message(question, occurred_at=ago(hours=hours), **own))
        fail(live_world, f"Order {number} <b>is</b> not in the warehouse", started_at=ago(hours=hours), **own)
    fail(live_world, status="timeout", tool="carrier_tracking")
    live_world.agent.send(turn(conversation_id="c1", flags=["handoff"], mode="hash_only"))
    problems()

    page = sign_in(new_page(), live_world.url, live_world.admin)
    for name in ("Turns", "Conversations", "Quality"):
        page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()
        expect(page.get_by_text("carrier_tracking timed out")).to_be_visible()
        screenshot(page, f"list-of-{name.lower()}")
    page.get_by_text("<b>is</b> not in the warehouse").click()
    expect(page.get_by_role("heading", name="find_order failed")).to_be_visible()
    screenshot(page, "problem")
    page.set_viewport_size({"width": 390, "height": 800})
    assert layout_faults(page) == []
    page.get_by_role("button", name="Make a scenario").click()
    expect(page.get_by_role("heading", name="Problem: support, find_order")).to_be_visible()

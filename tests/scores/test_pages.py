import random

import pytest
from playwright.sync_api import expect

from apps.audit.actors import operator
from apps.conversations.selectors import conversation_key
from apps.privacy.sweep import sweep_all
from apps.scores import filtering
from tests.scores.support import given, kept, listed, run_jobs
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.privacy import after, ago, ids
from tests.support.records import message, turn


def build(version):
    return {"pins": {"model": "m1", "prompts": {"store": version}}}


@pytest.mark.parametrize("few", [0, 2000])
def test_filters_find_exactly_what_has_such_a_score(world, monkeypatch, few):
    monkeypatch.setattr(filtering, "FEW", few)
    dice, space = random.Random(3), world.space
    turns = [turn(conversation_id=f"c{number % 5}") for number in range(10)]
    world.agent.send(*turns)
    world.agent.send_events(
        message(conversation_id="c0", conversation_aliases=["alias"]),
        message(conversation_id="only-messages"),
    )
    # A conversation may be listed under its alias.
    named = {
        str(conversation_key(space, name)): name for name in ("c0", "c1", "c2", "c3", "c4", "only-messages")
    }
    named[str(conversation_key(space, "alias"))] = "c0"
    current = {}
    for of in [*dice.choices(turns, k=8), "alias", "c1", "only-messages"]:
        name, value = dice.choice(["tone", "facts"]), dice.choice([-1, 0, 2])
        given(world.agent, of, name, value=value)
        current["c0" if of == "alias" else of if isinstance(of, str) else of["turn_id"], name] = value

    for condition, holds in [
        ({"verdict": "bad"}, lambda name, value: value < 0),
        ({"name": "tone"}, lambda name, value: name == "tone"),
        ({"name": "facts", "verdict": "not_bad"}, lambda name, value: name == "facts" and value >= 0),
        ({"below": 0}, lambda name, value: value < 0),
        ({"name": "nobody's"}, lambda name, value: False),
    ]:
        judged = {of for (of, name), value in current.items() if holds(name, value)}
        expected = ids(*(one for one in turns if judged & {one["turn_id"], one["conversation_id"]}))
        found = world.agent.post("/v1/turns/search", {"tier": "any", "score": condition}).json()["items"]
        assert ids(*found) == expected, condition
        if "verdict" not in condition:
            lacking = {"tier": "any", "score": condition | {"verdict": "none"}}
            assert (
                ids(*world.agent.post("/v1/turns/search", lacking).json()["items"]) == ids(*turns) - expected
            )

        names = {one["conversation_id"] for one in turns if one["turn_id"] in expected} | judged & {
            "only-messages"
        }
        found = world.agent.post("/v1/conversations/search", {"score": condition}).json()["items"]
        assert {named[one["conversation_key"]] for one in found} == names


def test_chart_still_counts_the_good_turns_that_have_expired(world):
    old = [turn(build=build("v1")) for _ in range(4)]
    world.agent.send(*old)
    for sent, value in zip(old, (-1, 1, 1, 1), strict=True):
        given(world.agent, sent, value=value)
    with after(days=10):
        sweep_all(actor=operator())
        world.agent.send(new := turn(build=build("v2")))
        given(world.agent, new, value=-1)
        given(world.agent, turn(), value=1)
        pages = world.pages()
        rows = pages.get(f"/s/{world.space.slug}/scores/").context["builds"]["rows"]
        shown = [(row.get("pins"), row["build"].sums.scores, row["build"].sums.bad_percent) for row in rows]
        assert shown == [("m1 · store v1", 4, 25), ("m1 · store v2", 1, 100), (None, 1, 0)]
        listing = pages.get(f"/s/{world.space.slug}/turns/?{rows[0]['query']}&verdict=bad&below=0")
        assert [one.turn_id for one in listing.context["page"].items] == [old[0]["turn_id"]]
        assert len(pages.get(f"/s/{world.space.slug}/scores/?days=7").context["builds"]["rows"]) == 2


def test_queue_of_conversations_offers_each_once(world):
    for number, name in enumerate("abcab"):
        world.agent.send(turn(conversation_id=name, started_at=ago(minutes=number)))
    pages, space = world.pages(), world.space
    start = f"/s/{space.slug}/scores/review/conversations/"
    page, seen = pages.get(start, follow=True), []
    for verdict in ("good", None, "bad"):
        seen.append(key := page.context["key"])
        query = page.wsgi_request.GET.urlencode()
        address = f"/s/{space.slug}/scores/conversations/{key}/?{query}"
        page = (
            pages.post(address, {"verdict": verdict}, follow=True)
            if verdict
            else pages.get(f"{start}?{query}", follow=True)
        )
    assert seen == [conversation_key(space, name) for name in "abc"]
    assert "end of the queue" in page.text
    assert pages.get(start, follow=True).context["key"] == seen[1]
    assert len(kept()) == 1


def test_results_of_a_search_are_a_queue_too(world):
    world.agent.send(wanted := turn(result="Refund denied", started_at=ago(minutes=1)), turn())
    pages, root = world.pages(), f"/s/{world.space.slug}"
    query = pages.post(f"{root}/turns/-/find/", {"text": "refund"}).url.partition("?")[2]
    page = pages.get(f"{root}/scores/review/turns/?{query}", follow=True)
    assert page.context["turn"].turn_id == wanted["turn_id"]
    address = f"{root}/scores/turns/{wanted['turn_id']}/?{page.wsgi_request.GET.urlencode()}"
    assert "end of the queue" in pages.post(address, {"verdict": "good"}, follow=True).text
    assert "no longer kept" in pages.get(f"{root}/scores/review/turns/?search=lost", follow=True).text


def test_a_filter_is_reviewed_by_keyboard(live_world, new_page):
    world = live_world
    turns = [turn(started_at=ago(minutes=number), build=build(f"v{3 - number // 2}")) for number in range(5)]
    world.agent.send(*turns)
    world.agent.send_events(message())
    for number, sent in enumerate(turns):
        given(world.agent, sent, "groundedness", value=number / 5, label="fail" if number < 3 else "pass")
    given(world.agent, turns[0], value=-1, comment="<b>Wrong</b> order\nagain")
    given(world.agent, turns[4], "x" * 64, label="y" * 64)
    given(world.agent, "conversation-1", "conversation_outcome", label="resolved")
    run_jobs()

    page, root = sign_in(new_page(), world.url, world.admin), f"{world.url}/s/{world.space.slug}"
    page.goto(f"{root}/scores/?name=groundedness")
    expect(page.locator(".score-builds tbody tr")).to_have_count(3)
    screenshot(page, "scores")
    page.goto(f"{root}/turns/?score=groundedness&verdict=bad")
    screenshot(page, "scores-filter")

    def press(key, leads_to):
        page.keyboard.press(key)
        page.wait_for_url(leads_to)

    press("r", f"**/{turns[0]['turn_id']}/*")
    expect(page.locator("#scores")).to_contain_text("<b>Wrong</b> order")
    screenshot(page, "scores-queue")
    press("g", f"**/{turns[1]['turn_id']}/*")
    press("s", f"**/{turns[2]['turn_id']}/*")
    press("z", f"**/{turns[1]['turn_id']}/*")
    page.keyboard.press("c")
    page.keyboard.type("good grief, a bad guess")
    page.keyboard.press("Enter")
    press("b", f"**/{turns[2]['turn_id']}/*")
    press("s", "**/turns/?*")
    expect(page.locator("main")).to_contain_text("end of the queue")
    reviews = [(one["turn_id"], one["label"], one["comment"]) for one in listed(world, name="review")]
    assert reviews == [
        (turns[1]["turn_id"], "bad", "good grief, a bad guess"),
        (turns[0]["turn_id"], "good", None),
    ]
    assert kept() == ids(*turns[:2])

    page.set_viewport_size({"width": 390, "height": 800})
    key = conversation_key(world.space, "conversation-1")
    for name, address in (
        ("scores", "scores/?name=groundedness"),
        ("queue", f"conversations/{key}/?queue=end"),
    ):
        page.goto(f"{root}/{address}")
        assert not layout_faults(page, with_sidebar=False)
        screenshot(page, f"{name}-narrow")

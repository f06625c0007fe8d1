"""The search box of the lists."""

import html
import re

from playwright.sync_api import expect

from apps.audit.models import Receipt
from apps.core.models import Stash
from apps.search.indexing import update_all
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.privacy import SOMEONE_ELSE, Officer, after
from tests.support.records import PHONE, message, turn

TURNS = "/s/acme-sandbox/turns/"


def type_in(pages, text, query="", **fields):
    return pages.post(f"{TURNS}-/find/?{query}", {"text": text, **fields}, follow=True)


def address_of(response):
    return response.redirect_chain[-1][0]


def test_results_keep_filters_and_paging_with_no_text_in_an_address(world):
    for _batch in range(2):
        world.agent.send(
            *(turn(result="<b>Girafa</b> à vista") for _turn in range(26)),
            turn(),
            turn(result="girafa", agent={"name": "other"}),
        )
    pages = world.pages()
    first = type_in(pages, "girafa", "agent=support")
    assert first.text.count("&lt;b&gt;<mark>Girafa</mark>&lt;/b&gt; à vista") == 50
    assert Receipt.objects.filter(action__in=["turns.searched_text", "turns.listed"]).count() == 1
    links = re.findall(r'(?:href|action)="([^"]*)"', first.text)
    assert "girafa" not in str([address_of(first), links, list(Stash.objects.values())]).lower()

    [next_page] = (link for link in links if link.startswith("?") and "cursor=" in link)
    assert pages.get(TURNS + html.unescape(next_page)).text.count("<mark>") == 2
    assert pages.get(address_of(first).replace("agent=support", "agent=other")).text.count("<mark>") == 2
    query = address_of(first).partition("?")[2]
    assert pages.post(f"{TURNS}-/export/?{query}", {"format": "csv"}).status_code == 422
    assert pages.get(f"{TURNS}{first.context['rows'][0][0].turn.turn_id}/?{query}").status_code == 200
    assert "search=" not in address_of(type_in(pages, "", query))


def test_a_customers_phone_finds_their_conversation_though_nobody_wrote_it(world):
    world.agent.send_events(
        message("Hello"), message("Hello", conversation_id="other", handles=[SOMEONE_ELSE])
    )
    update_all(least=1)
    found = type_in(world.pages(), PHONE.removeprefix("+55"), list="conversations")
    assert len(found.context["rows"]) == 1 and f"+55<mark>{PHONE[3:]}</mark>" in found.text


def test_a_call_is_found_by_the_callers_number(world, found):
    world.agent.send_events(message("Hello", voice={"ani": "+351912345678"}))
    world.agent.send(turn(turn_id="call"))
    assert found("912 345 678") == ["call"]


def test_search_is_lost_to_other_people_and_after_an_erasure(world):
    world.agent.send(turn(result="girafa"))
    pages = world.pages()
    address = address_of(type_in(pages, "girafa"))
    assert "no longer kept" in world.pages(world.person("integration")).get(address, follow=True).text
    with after(minutes=1):
        Officer(world).forget(conversation_id="another")
        assert "no longer kept" in pages.get(address, follow=True).text


def test_search_that_was_typed_just_before_an_erasure_is_lost_too(world):
    pages, officer = world.pages(), Officer(world)
    address = address_of(type_in(pages, "girafa"))
    officer.forget(conversation_id="another")
    with after(minutes=1):
        assert "no longer kept" in pages.get(address, follow=True).text


def test_page_says_why_it_shows_nothing(world, monkeypatch):
    world.agent.send(*(turn(result="fox, red") for _turn in range(3)))
    pages = world.pages()
    assert "needs a letter or a digit" in type_in(pages, "?!").text
    assert "Null characters" in type_in(pages, "a\0").text
    assert "No turn matches this search" in type_in(pages, '"red fox"').text
    assert "No conversation matches" in type_in(pages, '"red fox"', list="conversations").text

    monkeypatch.setattr("apps.search.finder.SECONDS", 0)
    monkeypatch.setattr("apps.search.turns._OPENED_AT_ONCE", 1)
    cut_short = type_in(pages, '"red fox"').text
    assert "This search is not finished" in cut_short and "No turn matches" not in cut_short


def test_in_a_browser(live_world, new_page):
    result = {
        "order": "PED-1042",
        "status": "devolução recusada",
        "note": "O prazo de sete dias terminou. " * 9,
    }
    live_world.agent.send_events(message("Quero a DEVOLUÇÃO do meu tênis, que chegou com defeito"))
    live_world.agent.send(
        turn(result=result),
        turn(conversation_id="other", result=result, flags=["error"]),
        turn(conversation_id="third"),
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.goto(live_world.url + TURNS)
    page.keyboard.press("/")
    page.keyboard.type("devolucao 1042\n")
    expect(page.locator("mark").first).to_have_text("1042")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_role("searchbox")).to_have_value("devolucao 1042")
    screenshot(page, "search")
    page.set_viewport_size({"width": 390, "height": 800})
    screenshot(page, "search-narrow")
    page.get_by_role("link", name="Search whole conversations").click()
    expect(page.locator("mark", has_text="DEVOLUÇÃO").first).to_be_visible()
    screenshot(page, "search-conversations")
    page.get_by_role("searchbox").fill("girafa")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No conversation matches this search.")).to_be_visible()
    screenshot(page, "search-nothing")
    page.go_back()
    assert layout_faults(page) == []

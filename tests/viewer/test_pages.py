import csv
import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from apps.audit.models import Receipt
from apps.conversations.selectors import conversation_key
from apps.turns.queries import export
from apps.turns.records.calls import call_tree
from apps.turns.records.record import Call
from tests.support.records import message, turn

TURNS = "/s/acme-sandbox/turns/"
BIG = 107505301260286111


def conversation_url(world):
    return f"/s/acme-sandbox/conversations/{conversation_key(world.space, 'conversation-1')}/"


def link(page, marker):
    return html.unescape(re.search(rf'{re.escape(marker)} href="([^"]+)"', page.text)[1])


@given(st.lists(st.integers(0, 12), max_size=10))
def test_every_call_is_in_the_tree_once_whatever_its_parent(parents):
    calls = [Call(str(n), "tool", parent_call_id=str(parent)) for n, parent in enumerate(parents)]
    assert sorted(branch.position for branch in call_tree(calls)) == list(range(len(calls)))


def test_500_calls_open_without_their_values(world):
    record = turn(turn_id="t", result="needle " * 430_000)
    record["calls"] += [
        {"call_id": f"c{n}", "kind": "tool", "parent_call_id": f"c{n ^ 1}"} for n in range(498)
    ]
    world.agent.send(record)
    pages = world.pages()
    with CaptureQueriesContext(connection) as queries:
        pages.get(TURNS)
        page = pages.get(f"{TURNS}t/")
    assert page.text.count('class="call"') == 500
    assert not any('."contents"' in query["sql"] for query in queries)
    assert "needle" not in pages.get(f"{TURNS}t/calls/1/").text
    assert pages.get(f"{TURNS}t/values/b:2/").text.count("needle") == 430_000


def test_the_filter_holds_from_turn_to_turn_and_back(world):
    world.agent.send(*(turn(turn_id=f"t{n}", agent={"name": ["cobrança", "x"][n % 2]}) for n in range(3)))
    pages = world.pages()
    assert pages.get(TURNS, {"agent": "cobrança"}).text.count('name="turn"') == 2
    older = link(pages.get(f"{TURNS}t2/", {"agent": "cobrança"}), 'data-shortcut="]"')
    assert older == f"{TURNS}t0/?agent=cobran%C3%A7a"
    assert f'href="{TURNS}?agent=cobran%C3%A7a"' in pages.get(older).text
    assert pages.get(TURNS, {"flag": "nonsense"}).status_code == 422


def test_times_are_in_the_readers_zone(world):
    world.agent.send(turn(turn_id="t", started_at="2026-03-10T23:30:00-03:00"))
    pages = world.pages()
    assert "11 Mar 2026, 02:30:00 <small>UTC<" in pages.get(TURNS).text
    pages.cookies["zone"] = "America/Sao_Paulo"
    assert "10 Mar 2026, 23:30:00 <small>UTC-03<" in pages.get(f"{TURNS}t/").text
    typed = pages.get(TURNS, {"typed": "", "since": "2026-03-10T23:00"})
    assert typed.url.endswith("since=2026-03-10T23%3A00%3A00-03%3A00")


def test_a_pointer_is_text(world):
    record = turn(turn_id="t", mode="pointer")
    record["blobs"]["b:1"]["pointer"] = "javascript://x"
    world.agent.send(record)
    text = world.pages().get(f"{TURNS}t/calls/1/").text
    assert "<code>javascript://x</code>" in text
    assert "href" not in text


def test_export_follows_the_filter_and_leaves_a_receipt(world):
    records = [turn(agent={"name": "=1+1" if n < 3 else "x"}, result={"order": BIG}) for n in range(100)]
    world.agent.send(*records[:50])
    world.agent.send(*records[50:])
    pages, url = world.pages(), f"{TURNS}-/export/?agent=%3D1%2B1"
    table = pages.post(url, {"format": "csv"}).getvalue().decode("utf-8-sig")
    assert [row["agent"] for row in csv.DictReader(table.splitlines())] == ["'=1+1"] * 3
    assert Receipt.objects.get(action="turns.exported").detail["count"] == "3"
    assert pages.post(url, {"format": "jsonl"}).getvalue().decode().count(str(BIG)) == 3
    assert len(Receipt.objects.get(action="turns.read").item_ids) == 3


def test_comparison_tells_apart_integers_that_share_a_digest(world):
    world.agent.send(turn(turn_id="a", result={"order": BIG}), turn(turn_id="b", result={"order": BIG + 1}))
    pages = world.pages()
    assert "Differing: 1" in pages.get(f"{TURNS}-/compare/?turn=a&turn=b").text
    assert f"<ins>{BIG + 1}</ins>" in pages.get(f"{TURNS}-/compare/changes/?turn=a&turn=b&a=b:2&b=b:2").text
    assert "turn=b" in pages.get(f"{TURNS}-/compare/?turn=a").text


def test_a_conversation_is_found_by_post_and_paged_without_loss(world):
    world.agent.send_events(*(message(f"line {n}.") for n in range(60)))
    world.agent.send(turn())
    pages = world.pages()
    first = pages.post(f"{TURNS}-/find/", {"text": "conversation-1"}, follow=True)
    second = pages.get(conversation_url(world) + link(first, 'data-shortcut="]"'))
    assert sorted(map(int, re.findall(r"line (\d+)\.", first.text + second.text))) == list(range(60))
    assert "find_order" in second.text
    assert Receipt.objects.filter(action="conversation.read").count() == 2


@pytest.mark.parametrize("path", ["", "t/", "-/compare/?turn=t&turn=u", "conversation"])
def test_query_count_does_not_grow(world, path):
    pages, url = world.pages(), conversation_url(world) if path == "conversation" else TURNS + path
    world.agent.send(turn(turn_id="t"), turn(turn_id="u"), turn(agent={"name": "a", "parent_turn_id": "t"}))
    world.agent.send_events(message())
    counts = []
    for _round in range(2):
        with CaptureQueriesContext(connection) as queries:
            assert pages.get(url).status_code == 200
        counts.append(len(queries))
        world.agent.send(*(turn(agent={"name": f"a{n}", "parent_turn_id": "t"}) for n in range(20)))
        world.agent.send_events(*(message() for _n in range(20)))
    assert counts[0] == counts[1]


def test_an_export_over_the_cap_is_refused_with_no_receipt(world, monkeypatch):
    monkeypatch.setattr(export, "MOST_TURNS", 2)
    world.agent.send(turn(), turn(), turn(agent={"name": "x"}))
    pages = world.pages()
    refused = pages.post(f"{TURNS}-/export/", {"format": "csv"})
    assert refused.status_code == 413 and "at most 2 turns" in refused.text
    assert not Receipt.objects.filter(action="turns.exported").exists()
    assert pages.post(f"{TURNS}-/export/?agent=support", {"format": "jsonl"}).getvalue().count(b"\n") == 2


def test_the_download_has_every_digit_and_leaves_a_receipt(world):
    world.agent.send(turn(turn_id="t", args=None, result={"order": BIG}))
    download = world.pages().get(f"{TURNS}t/record.json")
    assert download["Content-Disposition"] == 'attachment; filename="turn-t.json"'
    assert [blob["content"] for blob in download.json()["blobs"].values()] == [None, {"order": BIG}]
    assert Receipt.objects.get(action="turn.read").item_ids == ["t"]


@pytest.mark.parametrize("moment", ["0001-01-01T00:00", "9999-12-31T23:59", "2026-03-08T02:30", "\0"])
def test_a_time_that_cannot_be_is_refused(world, moment):
    pages = world.pages()
    pages.cookies["zone"] = "America/New_York"
    assert pages.get(TURNS, {"since": moment}).status_code == 422

import json
from datetime import UTC, datetime
from uuid import uuid4

import time_machine

from tests.support.records import blob, message, turn

TURNS = "/s/acme-sandbox/turns/"
MARKUP = "<b>x</b> ![a](http://example.com/a.png)"


def test_shows_what_it_read_showed_decided_and_said(world):
    reply = message(MARKUP, role="ai_agent")
    shown = {"kind": "presented", "exposure_id": str(uuid4()), "list_id": "shoes"}
    shown |= {"delivered_at": "2026-03-10T10:00:00Z", "items": [{"pos": 1, "ref": "sku:shop:1"}]}
    record = turn(
        turn_id="t",
        result=json.loads("[" * 190 + "]" * 190),
        reads=[{"surface": "agent_memory", "blob": "b:3"}],
        interactions=[shown, {"kind": "attribute", "name": "size", "value": 42}],
        coordination=[{"decision_id": "d1", "decision": "deny"}],
        effects=[{"key": "refund-1", "state": "unknown_outcome"}],
        output={"event_keys": [reply["idempotency_key"]]},
        cost={"usd": 0.0123},
    )
    record["blobs"]["b:3"] = blob(None)
    provenance = {"source": "snapshot", "source_observed_at": "2026-03-10T10:00:00Z"}
    record["calls"][1] |= {
        "result_ui": "b:3",
        "cost_units": {"items": 2},
        "observations": [{"ref": "sku:shop:1", "fields": {"price": 5}, "provenance": provenance}],
    }
    world.agent.send(record, turn(turn_id="child", agent={"name": "billing", "parent_turn_id": "t"}))
    world.agent.send_events(reply)
    pages = world.pages()

    page = pages.get(f"{TURNS}t/").text
    for text in ("agent memory", "1 item of shoes", "size = 42", "deny", "unknown outcome", "$0.0123"):
        assert text in page
    assert "&lt;b&gt;x&lt;/b&gt; ![a](http://example.com/a.png)" in page
    assert f'"{TURNS}child/">billing' in page
    assert f'"{TURNS}t/">support' in pages.get(f"{TURNS}child/").text
    call = pages.get(f"{TURNS}t/calls/1/").text
    for text in ("Result for the interface", ">null<", "items: 2", "snapshot", "10 Mar 2026", "[" * 190):
        assert text in call
    assert "1,000 in, 900 of them cached" in pages.get(f"{TURNS}t/calls/0/").text


def test_the_seal_day_is_utc_whatever_the_readers_zone(db, request):
    with time_machine.travel(datetime(2026, 3, 11, 2, 30, tzinfo=UTC)):
        world = request.getfixturevalue("world")
        world.agent.send(turn(turn_id="t", flags=["handoff"]))
        pages = world.pages()
        pages.cookies["zone"] = "America/Sao_Paulo"
        page = pages.get(f"{TURNS}t/").text
    assert "10 Mar 2026, 23:30" in page
    assert "<dd> 11 Mar 2026 <small>UTC" in " ".join(page.split())


def test_withheld_arguments_are_labelled(world, pii_extra):
    world.configure("recording", pii_model=True)
    world.agent.send(turn(turn_id="t", args={"name": "a-private-name"}))
    call = world.pages().get(f"{TURNS}t/calls/1/").text
    assert "withheld" in call
    assert "a-private-name" not in call

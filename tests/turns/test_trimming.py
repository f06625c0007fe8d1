"""A record that breaks a limit is kept without the part that breaks it, and says so."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from niadra.models.turns import TurnView

from apps.replay.builds import follow_builds
from apps.replay.models import Switch
from apps.turns.models import DailyTotal, Turn
from apps.turns.queries.search import relatives
from tests.core.test_canonical import json_values
from tests.support.records import blob, turn

PAGES = "/s/acme-sandbox"
SEEN = {"ref": "sku:shop:1", "fields": {"price": 5}}


def read(world, record):
    response = world.agent.get(f"/v1/turns/{record['turn_id']}")
    TurnView.model_validate_json(response.content)
    return response.json()


def stored(world, record):
    response = world.agent.post("/v1/turns", json.dumps({"turns": [record]}).encode())
    assert response.json() == {"accepted": 1, "duplicates": 0, "errors": []}
    return read(world, record)


def tool(**members):
    return {"call_id": "k", "kind": "tool", **members}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("change", "field", "reason"),
    [
        ({"calls": [tool(observations=[SEEN] * 201)]}, "calls.observations", "too_many"),
        ({"calls": [tool(call_id="c" * 300)]}, "calls.call_id", "too_long"),
        ({"calls": [tool(observations=[SEEN | {"fields": {"a": float("nan")}}])]}, "calls", "invalid"),
        ({"calls": [tool(observations=[SEEN | {"ref": "A 1"}])]}, "calls.observations.ref", "invalid"),
        (
            {"calls": [tool(observations=[SEEN | {"fields": {"a": nested(300)}}])]},
            "calls.observations.fields",
            "too_large",
        ),
        ({"calls": [tool(call_id=f"k{n}") for n in range(501)]}, "calls", "too_many"),
        ({"calls": [tool(tokens={"in": -1, "out": 1})]}, "calls.tokens", "invalid"),
        ({"calls": [tool(name="cut \ud83d")]}, "calls", "invalid"),
        ({"agent": {"name": "a\0"}}, "agent.name", "invalid"),
        ({"agent": None}, "agent", "invalid"),
        ({"build": {"pins": {"prompts": {"core": 3}}}}, "build.pins.prompts", "invalid"),
        ({"kind": "chat"}, "kind", "invalid"),
        ({"surprise": "canary"}, "record", "unknown_field"),
        ({"interactions": [{"kind": "canary"}]}, "interactions", "invalid"),
        ({"started_at": "2026-01-01T10:00:00"}, "started_at", "invalid"),
        ({"ended_at": "2020-01-01T00:00:00Z"}, "ended_at", "invalid"),
        ({"latency_ms": 10**30}, "latency_ms", "invalid"),
        ({"blobs": {}}, "calls.args", "missing"),
        ({"calls": [], "blobs": {"b:1": blob(1, "hash_only")}}, "blobs.content", "missing"),
        ({"calls": [], "blobs": {"b:1": blob(1) | {"content": "\ud83d"}}}, "blobs.content", "invalid"),
        ({"calls": [], "blobs": {"b:1": blob(1) | {"content": 10**400}}}, "blobs.content", "too_large"),
        ({"calls": [], "blobs": {"b:1": blob(nested(201))}}, "blobs.content", "too_large"),
    ],
)
def test_record_that_breaks_a_rule_is_kept_as_partial(world, change, field, reason):
    view = stored(world, turn() | change)
    assert (view["record"]["completeness"], view["replayable"]) == ("partial", False)
    assert (field, reason) in [(noted["field"], noted["reason"]) for noted in view["omissions"]]
    assert "canary" not in json.dumps(view)


def test_only_what_breaks_the_limit_goes_and_the_pages_say_so(world):
    record = turn(surprise=1)
    record["calls"][1] |= {"observations": [SEEN] * 203, "status": "crashed"}
    kept = stored(world, record)["record"]
    assert kept["blobs"] == record["blobs"]
    assert (kept["calls"][1]["observations"], kept["calls"][1]["status"]) == ([SEEN] * 200, "error")
    pages = world.pages()
    for path in (f"turns/{record['turn_id']}", f"sources/{world.source.id}"):
        page = pages.get(f"{PAGES}/{path}/").text
        assert "calls.observations" in page
        assert "more than a record may hold" in page


def test_any_change_to_a_record_leaves_it_stored_and_readable(world):
    places = [("calls", 1, name) for name in ("observations", "name", "args", "attempt", "applied", "kind")]
    places += [(name,) for name in ("calls", "claims", "output", "flags", "cost", "reads", "omissions")]

    @settings(max_examples=80)
    @given(st.sampled_from(places), json_values)
    def check(place, value):
        owner = record = turn()
        for step in place[:-1]:
            owner = owner[step]
        owner[place[-1]] = value
        stored(world, record)

    check()


def test_calls_that_share_an_id_are_all_kept_and_the_turn_can_be_replayed(world):
    inner = tool(call_id="inner", parent_call_id="call_0")
    calls = [tool(call_id="call_0"), tool(call_id="call_0", status="error"), inner, tool(call_id="call_0~2")]
    view = stored(world, turn(calls=calls))
    assert [(call["call_id"], call.get("parent_call_id")) for call in view["record"]["calls"]] == [
        ("call_0", None),
        ("call_0~3", None),
        ("inner", "call_0~3"),
        ("call_0~2", None),
    ]
    assert (view["replayable"], view["record"]["flags"]) == (True, ["error"])


@pytest.mark.parametrize(
    "sent", ["1970-01-01T00:00:00Z", "2099-01-01T00:00:00Z", "0001-01-01T00:00:00+10:00"]
)
def test_turn_with_an_impossible_date_is_marked_and_moves_nothing_else(world, sent):
    old, new = ({"pins": {"model": "m1", "prompts": {"store": version}}} for version in ("v1", "v2"))
    world.agent.send(turn(build=old, started_at=(datetime.now(UTC) - timedelta(hours=2)).isoformat()))
    odd = turn(build=new, started_at=sent)
    view = stored(world, odd)
    world.agent.send(latest := turn(build=new))
    follow_builds()

    assert (view["sent_started_at"], view["replayable"]) == (sent, True)
    assert Switch.objects.count() == 2
    assert Turn.objects.latest("started_at").turn_id == latest["turn_id"]
    assert min(DailyTotal.objects.values_list("day", flat=True)).year >= datetime.now(UTC).year - 1
    assert sent[:10] in world.pages().get(f"{PAGES}/turns/{odd['turn_id']}/").text


@pytest.mark.parametrize("turn_id", ["search", "promote", "index"])
def test_turn_named_like_a_route_is_readable(world, turn_id):
    assert stored(world, turn(turn_id=turn_id))["record"]["turn_id"] == turn_id


def test_every_sub_turn_is_listed_in_order(world):
    parent, began = turn(), datetime.now(UTC) - timedelta(hours=1)
    helper = {"name": "helper", "parent_turn_id": parent["turn_id"]}
    children = [turn(agent=helper, started_at=(began + timedelta(seconds=n)).isoformat()) for n in range(150)]
    world.agent.send(parent)
    for start in (100, 50, 0):
        world.agent.send(*children[start : start + 50])
    shown = world.pages().get(f"{PAGES}/turns/{parent['turn_id']}/").context["sub_turns"]
    assert [child.turn_id for child in shown] == [child["turn_id"] for child in children]
    _parent, first, count = relatives(world.space, Turn.objects.get(turn_id=parent["turn_id"]), most=20)
    assert (first, count) == (shown[:20], 150)

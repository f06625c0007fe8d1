import re

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.privacy.sweep import sweep_all
from apps.privacy.tasks import erase
from apps.replay.models import RunNote
from apps.replay.recordings import Part, RecordedTurn
from apps.replay.selectors import scenarios_broken_by
from apps.replay.suggestions import suggest
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord
from tests.replay.support import CALLED, case_of, days_later, report, scenario_of
from tests.support.records import CARD, message, turn


def recorded(**members):
    return RecordedTurn(Part(msgspec.convert(turn(**members), TurnRecord)))


def ids(scenario):
    return [assertion["id"] for assertion in scenario["assertions"]]


def test_assertions_are_suggested_from_the_frame(world):
    rich = turn(effects=[{"key": "charge", "state": "done"}], output={"handoff_id": "h1"})
    rich["calls"][1]["observations"] = [{"ref": "order:shop:1", "fields": {}}]
    scenario = scenario_of(world, turn(), rich)
    assert ids(scenario) == [
        *(CALLED, "t1.budget", "t2.tool_called.find_order", "t2.no_denial_with_results"),
        *("t2.effect_once", "t2.handoff_when", "t2.budget"),
    ]
    assert scenario["assertions"][1]["args"] == {"max_tool_calls": 2}
    assert set(Turn.objects.values_list("kept_reason", flat=True)) == {"scenario"}
    assert Receipt.objects.get(action="scenario.created").item_ids == scenario["turn_ids"]


@given(st.lists(st.text(min_size=1, max_size=80).filter(lambda name: "\0" not in name), max_size=8))
def test_suggested_ids_are_valid_and_distinct_whatever_tools_are_called(names):
    names += ["x" * 70 + "1", "x" * 70 + "2", "Find", "find"]
    calls = [{"call_id": f"k{number}", "kind": "tool", "name": name} for number, name in enumerate(names)]
    found = [one.id for one in suggest([recorded(calls=calls)])]
    assert len(set(found)) == len(set(names)) + 1
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,63}", name) for name in found)


@pytest.mark.parametrize(
    ("description", "kinds"),
    [
        ("It said OUT OF STOCK and charged me twice", ["no_denial_with_results", "effect_once"]),
        ("O PREÇO estava errado e prometeu retornar", ["claims_match_state", "no_promise_without_action"]),
        ("Pedí hablar con un humano", ["handoff_when"]),
        ("It was rude", []),
    ],
)
def test_report_adds_assertions_by_its_words(description, kinds):
    suggested = suggest([recorded(calls=[])], description)
    assert [one.id for one in suggested] == [f"report.{kind}" for kind in kinds]


def test_long_conversation_gives_its_last_turns_and_keeps_the_reports_assertion(world):
    records = [turn() for _ in range(52)]
    world.agent.send(*records[:50])
    world.agent.send(*records[50:])
    body = {"conversation_id": "conversation-1", "description": "charged twice"}
    scenario = world.agent.post("/v1/scenarios/from-report", body).json()
    assert scenario["turn_ids"] == [record["turn_id"] for record in records[2:]]
    assert (len(ids(scenario)), ids(scenario)[-1], scenario["origin"]) == (50, "report.effect_once", "report")
    assert world.agent.post("/v1/scenarios/from-report", {"conversation_id": "other"}).status_code == 404


@pytest.mark.parametrize(
    ("assertions", "field"),
    [
        ([{"id": "a", "kind": "tool_called"}], "assertions[0].args.tool"),
        ([{"id": "a", "kind": "budget", "args": {"most": 1}}], "assertions[0].args"),
        (
            [{"id": "a", "kind": "lexicon", "args": {"must_include": "yes"}}],
            "assertions[0].args.must_include",
        ),
        ([{"id": "a", "kind": "expected_in_topk", "args": {"ref": "a:b:c"}}], "assertions[0].args.k"),
        ([{"id": "a", "kind": "effect_once", "turn_id": "other"}], "assertions[0].turn_id"),
        ([{"id": "a", "kind": "effect_once"}] * 2, "assertions[1].id"),
    ],
)
def test_bad_assertion_is_refused_by_name(world, assertions, field):
    record = turn()
    world.agent.send(record)
    body = {"name": "x", "turn_ids": [record["turn_id"]], "assertions": assertions}
    response = world.agent.post("/v1/scenarios", body)
    assert (response.status_code, response.json()["detail"].partition(":")[0]) == (422, field)
    assert Turn.objects.get().kept_at is None


def test_each_real_change_is_a_version_and_retired_ones_are_listed_apart(world):
    scenario = scenario_of(world)
    path = f"/v1/scenarios/{scenario['scenario_id']}"
    assert world.agent.request("PATCH", path, {"name": "Lost order"}).json()["version"] == 1
    changed = world.agent.request("PATCH", path, {"name": f"a\0 card {CARD}", "status": "retired"}).json()
    assert (changed["version"], changed["name"]) == (2, "a\0 card [withheld:card ****1111]")
    assert world.agent.request("PATCH", path, {"assertions": [], "base_version": 1}).status_code == 409
    assert world.agent.get("/v1/scenarios").json()["items"] == []
    assert world.agent.get("/v1/scenarios", status="retired").json()["items"] == [changed]
    assert world.agent.get("/v1/scenarios", ids=f"sc_1,{scenario['scenario_id']}").json()["items"] == [
        changed
    ]


def test_scenario_is_not_found_from_another_space_or_with_recording_off(world):
    path = f"/v1/scenarios/{scenario_of(world)['scenario_id']}"
    world.configure("features", space=world.production, enabled=["turns"])
    assert world.api(space=world.production).get(path).status_code == 404
    world.configure("features", enabled=[])
    assert world.agent.get(path).status_code == 404


def test_turns_stay_past_the_last_run_and_no_run_revives_them(world):
    scenario = scenario_of(world)
    world.agent.send_events(message(occurred_at=Turn.objects.get().started_at.isoformat()))

    def case():
        return case_of(world, scenario["turn_ids"][0], scenario_id=scenario["scenario_id"])

    with days_later(170):
        report(world, scenario)
    with days_later(340):
        sweep_all(actor=operator())
        assert case().json()["input"]["text"] == "Where is my order?"
    with days_later(351):
        assert report(world, scenario).status_code == 201
        assert (case().status_code, case().json()["code"]) == (410, "replay_expired")


def test_hold_keeps_a_scenarios_turn(world):
    scenario = scenario_of(world)
    hold = {"conversation_id": "conversation-1", "reason": "A dispute"}
    assert world.api().post("/v1/legal-holds", hold).status_code == 201
    with days_later(400):
        sweep_all(actor=operator())
        response = case_of(world, scenario["turn_ids"][0])
        assert (response.status_code, response.json().get("expires_at")) == (200, None)


def test_erasure_takes_the_turn_and_the_runners_words_and_the_scenario_says_so(world):
    erased, other = turn(), turn(conversation_id="other")
    scenario = scenario_of(world, erased, other)
    run = report(world, scenario, "fffff", detail=f"canary said card {CARD}").json()
    pages, url = world.pages(), f"/s/acme-sandbox/scenarios/{scenario['scenario_id']}/"
    assert "canary said card [withheld:card ****1111]" in pages.get(f"{url}runs/{run['run_id']}/").text
    assert b"canary" not in bytes(RunNote.objects.get().payload)

    asked = world.api().post("/v1/forget", {"target": "conversation", "conversation_id": "conversation-1"})
    assert asked.status_code == 202
    erase()
    assert not RunNote.objects.exists()
    assert "canary" not in pages.get(f"{url}runs/{run['run_id']}/").text
    assert "A turn is missing from this scenario" in pages.get(url).text

    world.agent.send(turn(turn_id=erased["turn_id"], conversation_id="someone-else"))
    read = world.agent.get(f"/v1/scenarios/{scenario['scenario_id']}").json()
    assert read["missing_turn_ids"] == [erased["turn_id"]]
    assert case_of(world, erased["turn_id"], scenario_id=scenario["scenario_id"]).status_code == 410


def test_recording_that_would_break_a_scenario_names_it(world):
    scenario = scenario_of(world)
    scenario_of(world, turn(mode="hash_only"), name="Never replayable")

    def broken(**members):
        proposed = msgspec.structs.replace(world.space.recording, **members)
        return {found.name for found in scenarios_broken_by(world.space, proposed)}

    assert broken(content_mode="hash_only", scenario_days=7) == set()
    assert broken(required_pins=["assembler"]) == {"Lost order"}
    with days_later(40):
        report(world, scenario)
        assert broken(scenario_days=35) == {"Never replayable"}

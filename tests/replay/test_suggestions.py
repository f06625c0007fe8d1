"""Suggestions hold on the recording, speak its language, and say when they would miss a complaint."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from niadra.replay import assertions as runner

from apps.audit.models import Receipt
from apps.replay.assertions import Assertion
from apps.replay.hindsight import would_fail
from apps.replay.languages import PHRASES
from apps.replay.models import Scenario
from apps.replay.recordings import Part, RecordedTurn
from apps.replay.suggestions import suggest
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord
from tests.replay.support import case_of, days_later
from tests.support.records import message, turn

FOUND = {"items": [{"sku": "kettle"}]}


def converse(world, *exchanges, **members):
    """A turn for each question and answer, whose tool found something."""
    records, start = [], datetime.now(UTC) - timedelta(minutes=30)
    for minute, (asked, answer) in enumerate(exchanges):
        at = [(start + timedelta(minutes=minute, seconds=second)).isoformat() for second in range(4)]
        world.agent.send_events(
            message(asked, occurred_at=at[0]), message(answer, role="ai_agent", occurred_at=at[2])
        )
        records.append(turn(result=FOUND, started_at=at[1], ended_at=at[3], **members))
    assert world.agent.send(*records).json()["errors"] == []
    return [record["turn_id"] for record in records]


def complain(world, description):
    body = {"conversation_id": "conversation-1", "description": description}
    return world.agent.post("/v1/scenarios/from-report", body).json()


def test_phrases_are_the_runners():
    theirs = {"no_denial_with_results": runner.DENIALS, "no_promise_without_action": runner.PROMISES}
    assert {kind: {lang: sorted(said) for lang, said in by.items()} for kind, by in theirs.items()} == PHRASES


claims = st.fixed_dictionaries(
    {"category": st.just("price"), "span": st.just([0, 1]), "action": st.just("none")}
    | {"verdict": st.sampled_from(["matched", "mismatch", "anchored", "not_checked"])}
)
records = st.fixed_dictionaries(
    {
        "claims": st.lists(claims, max_size=2),
        "effects": st.lists(
            st.sampled_from([{"key": "pay", "state": "done"}, {"key": "b", "state": "failed"}]), max_size=1
        ),
        "output": st.sampled_from([{}, {"handoff_id": "h"}]),
        "result": st.sampled_from([FOUND, [], [1], "text", {"items": []}]),
    }
)
ASSERTIONS = [
    *(("tool_called", {"tool": "find_order", "min": least}) for least in (1, 2)),
    *(("tool_not_called", {"tool": tool}) for tool in ("find_order", "refund")),
    *(("lexicon", {rule: ["SORRY"]}) for rule in ("must_include", "must_not_include")),
    *((kind, args) for kind in PHRASES for args in ({}, {"lang": "en"})),
    *(("handoff_when", {"expected": expected}) for expected in (True, False)),
    *(("effect_once", args) for args in ({}, {"key": "pay"})),
    *(("budget", {limit: 1}) for limit in ("max_tool_calls", "max_tokens", "max_latency_ms", "max_cost_usd")),
    *((kind, {}) for kind in ("claims_traced", "claims_match_state", "hard_respected")),
]


@given(
    records,
    st.sampled_from(["Sorry, out of stock.", "Não temos. Vou verificar.", "I'll check.", "Here it is."]),
)
def test_hindsight_agrees_with_the_runner_and_suggestions_hold_on_the_recording(members, answer):
    record = turn(**members)
    values = {key: blob["content"] for key, blob in record["blobs"].items()}
    raw = {key: msgspec.Raw(msgspec.json.encode(value)) for key, value in values.items()}
    recording = RecordedTurn(Part(msgspec.convert(record, TurnRecord), raw), answer=answer)
    record["calls"] = [call | {"status": "ok"} for call in record["calls"]]
    replayed = runner.Replayed(record, answer, values.get, done={}, handoff=False, lang="pt")

    def fails(assertion):
        return runner.evaluate(msgspec.to_builtins(assertion), replayed)[0] == "fail"

    for assertion in (Assertion("a", kind, args) for kind, args in ASSERTIONS):
        assert would_fail(assertion, recording) == fails(assertion), assertion
    assert not any(map(fails, suggest([recording])))


@pytest.mark.parametrize(
    ("asked", "answer", "language", "misses"),
    [
        ("Do you have the kettle?", "It is out of stock.", "en", False),
        ("Tem a chaleira?", "Está esgotado.", "pt", False),
        ("¿Tienen la tetera?", "Lo siento, no tenemos.", "es", False),
        ("Do you have the kettle?", "That one is gone, I am afraid.", "en", True),
        ("Vocês têm a chaleira?", "Acabou.", "pt", True),
    ],
)
def test_complaint_is_checked_in_the_conversations_language(world, asked, answer, language, misses):
    converse(world, (asked, answer))
    scenario = complain(world, "said it was out of stock")
    assert (scenario["assertions"][-1]["args"], scenario["misses_complaint"]) == ({"lang": language}, misses)


def test_reported_handoff_is_expected_only_where_the_customer_asked(world):
    turn_ids = converse(world, ("Hello", "Hi."), ("Get me a human", "No."), ("Bye", "Bye."))
    [handoff] = [
        one for one in complain(world, "never got a human")["assertions"] if one["kind"] == "handoff_when"
    ]
    assert handoff["turn_id"] == turn_ids[1]


@pytest.mark.parametrize(
    ("description", "is_about_handoff"),
    [
        ("said my bank transfer was refused", False),
        ("o atendente disse que a transferência não caiu", False),
        ("would not transfer me", True),
        ("The customer was never transferred", True),
        ("asked for a real person", True),
        ("queria falar com um atendente", True),
        ("pidió hablar con una persona", True),
    ],
)
def test_handoff_is_expected_only_when_the_report_asks_for_a_person(description, is_about_handoff):
    recording = RecordedTurn(Part(msgspec.convert(turn(), TurnRecord)))
    assert any(one.kind == "handoff_when" for one in suggest([recording], description)) == is_about_handoff


def test_complaint_that_only_a_claim_would_catch_is_missed_by_the_command(world):
    claim = {"category": "price", "span": [6, 9], "action": "none", "verdict": "mismatch"}
    converse(world, ("How much is it?", "It is $99."), claims=[claim])
    scenario = complain(world, "wrong price")
    assert "claims_match_state" in [one["kind"] for one in scenario["assertions"]]
    assert scenario["misses_complaint"]


def test_page_warns_of_a_missed_complaint_and_offers_an_assertion_that_catches_it(world):
    turn_ids = converse(
        world, ("Hello", "Hi."), ("Is it in?", "Hm. Go and <look> yourself!"), ("Bye", "Bye.")
    )
    url = f"/s/acme-sandbox/scenarios/{complain(world, 'It was rude')['scenario_id']}/"
    pages = world.pages()
    assert "repeats the complaint would pass" in pages.get(url).text

    assert (
        not pages.get(f"{url}new-assertion/?kind=lexicon&forbid=").context["form"]["must_not_include"].value()
    )
    reads = Receipt.objects.filter(action="scenario.turns_read").count()
    offer = pages.get(f"{url}new-assertion/?kind=lexicon&forbid=2")
    assert "Go and &lt;look&gt; yourself" in offer.text
    assert Receipt.objects.filter(action="scenario.turns_read").count() == reads + 1
    form = offer.context["form"]
    pages.post(
        f"{url}new-assertion/?kind=lexicon&forbid=2", {field.name: field.value() or "" for field in form}
    )

    added = Scenario.objects.get().assertions[-1]
    assert (added.args, added.turn_id) == ({"must_not_include": ["Go and <look> yourself"]}, turn_ids[1])
    assert "repeats the complaint would pass" not in pages.get(url).text


@pytest.mark.parametrize(
    ("inner", "build"),
    [({"call_id": "c2", "parent_call_id": "c1"}, {}), ({"call_id": "k1"}, {"adapter": "langgraph/1"})],
)
def test_call_made_inside_a_tool_is_not_expected(inner, build):
    calls = [
        {"call_id": "c1", "kind": "tool", "name": "search"},
        inner | {"kind": "tool", "name": "retriever"},
    ]
    recording = RecordedTurn(Part(msgspec.convert(turn(calls=calls, build=build), TurnRecord)))
    assert [one.id for one in suggest([recording])] == ["t1.tool_called.search", "t1.budget"]


def test_sub_turns_stay_with_the_scenario_and_answer_in_its_case(world):
    outer = turn(calls=[], blobs={})
    inner = turn(
        agent={"name": "graph", "parent_turn_id": outer["turn_id"]}, build={"adapter": "langgraph/1"}
    )
    world.agent.send(outer, inner, turn(mode="hash_only"))
    scenario = complain(world, "")
    assert scenario["turn_ids"] == [outer["turn_id"]]
    assert Turn.objects.exclude(last_run_at=None).count() == 2
    with days_later(100):
        record = case_of(world, outer["turn_id"], scenario_id=scenario["scenario_id"]).json()["record"]
    [call] = record["calls"]
    assert (call["name"], record["blobs"][call["result_model"]]["content"]) == (
        "find_order",
        {"status": "shipped"},
    )

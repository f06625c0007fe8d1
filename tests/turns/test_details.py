"""Errors and prompts are stored once, and follow every rule that a turn's other values follow."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from niadra.models.turns import ReplayCase, TurnView

from apps.evidence.verification.days import verify_day
from apps.privacy import second_pass
from apps.privacy.drops import run_drops
from apps.turns.models import Turn, TurnBody
from apps.turns.records import details
from apps.turns.records.details import Failure, read_details
from apps.turns.records.frames import open_contents
from tests.core.test_canonical import json_values
from tests.evidence.conftest import make_history  # noqa: F401
from tests.privacy.test_second_pass import find_capitalised_pairs
from tests.replay.support import case_of
from tests.support.details import add_details, asks_for, detail, keep_prompts, returns, says
from tests.support.privacy import EMAIL, Officer, ago
from tests.support.records import CARD, turn

PAGE = "/s/acme-sandbox/turns/t1/"
RULES = says("system", "Always promise a refund by tomorrow.")
QUESTION = says("user", "Where is my order?")
REFUSED = Failure("GatewayError", "payments gateway 503")


def served(world):
    response = world.agent.get("/v1/turns/t1")
    TurnView.model_validate_json(response.content)
    return response.text


def stored_details(world):
    return list(
        read_details(open_contents(world.space.vault, "t1", TurnBody.objects.get().contents)).values()
    )


@pytest.fixture
def recorded(world):
    keep_prompts(world)
    world.agent.send(turn(turn_id="t1"))


@pytest.mark.parametrize(
    ("entry", "keeps_errors", "keeps_prompts"),
    [
        (None, False, False),
        ({"content_mode": "hash_only"}, False, False),
        ({"content_mode": "stored"}, True, False),
        ({"content_mode": "stored", "prompts": True}, True, True),
    ],
)
def test_source_keeps_only_what_was_approved(world, entry, keeps_errors, keeps_prompts):
    world.agent.send(turn(turn_id="t1"))
    if entry:
        world.configure("recording", sources=[{"source_id": str(world.source.id), **entry}])
    add_details(world, "t1", detail(1, messages=[RULES]), detail(2, "tool", error=REFUSED))
    assert ("gateway 503" in served(world), "Always promise" in served(world)) == (
        keeps_errors,
        keeps_prompts,
    )


def test_record_that_keeps_no_values_gets_no_prompts(world):
    keep_prompts(world)
    world.agent.send(turn(turn_id="t1", mode="pointer"))
    assert not add_details(world, "t1", detail(1, messages=[RULES]))


def test_history_is_stored_once_however_the_spans_arrive(world, recorded):
    history = [RULES, QUESTION]
    spans = []
    for number in range(1, 6):
        spans.append(detail(number, at=number, messages=[*history], output=[asks_for("find", page=number)]))
        history += [asks_for("find", page=number), returns(number)]
    add_details(world, "t1", *spans[3:])
    assert add_details(world, "t1", *spans)
    assert not add_details(world, "t1", *spans)
    assert stored_details(world) == spans
    assert (served(world).count("Always promise"), served(world).count('"page"')) == (1, 5)


@pytest.mark.one_database
def test_any_json_is_read_back_as_it_was_given_and_can_be_shown(world):
    keep_prompts(world)
    pages = world.pages()
    part = st.fixed_dictionaries({"type": st.sampled_from(["text", "tool_call"]), "arguments": json_values})
    messages = st.lists(json_values | st.fixed_dictionaries({"role": json_values, "parts": st.lists(part)}))

    @settings(max_examples=15)
    @given(messages.filter(bool))
    def check(sent):
        world.agent.send(record := turn())
        add_details(world, record["turn_id"], detail(1, messages=sent, tools=sent))
        body = TurnBody.objects.latest("turn_id")
        [kept] = read_details(open_contents(world.space.vault, record["turn_id"], body.contents)).values()
        assert kept.masked or kept.lost or kept.messages == sent
        assert pages.get(f"/s/acme-sandbox/turns/{record['turn_id']}/calls/0/").status_code == 200

    check()


def test_secrets_are_masked_in_every_part(world, recorded):
    prompt = {"messages": [says("user", f"card {CARD}")], "output": [asks_for("log_in", password="hunter22")]}
    error = Failure("Declined", "x" * (details.LONGEST_ERROR - 15) + f" card {CARD}")
    add_details(world, "t1", detail(1, error=error, tools=[{"description": f"card {CARD}"}], **prompt))
    assert "4111 1111" not in served(world)
    assert "hunter22" not in served(world)
    assert json.loads(served(world))["masked_blobs"] == ["span:calls"]


def test_prompts_past_the_limit_are_left_out_and_the_turn_says_so(world, recorded, monkeypatch):
    monkeypatch.setattr(details, "MAX_PROMPT_BYTES", 1000)
    add_details(world, "t1", detail(1, messages=[says("user", "x" * 1000), QUESTION]))
    view = json.loads(served(world))
    assert view["omissions"] == [{"field": "prompts", "reason": "too_large", "count": 1}]
    assert (view["replayable"], stored_details(world)[0].messages) == (True, [QUESTION])


def test_sealed_turn_still_verifies_and_replays_as_before(world, make_history):  # noqa: F811
    history = make_history(world)
    keep_prompts(world)
    history.keep("t1")
    day = history.end_day()
    pins = turn()["build"]["pins"]
    before = case_of(world, "t1", pins).json()["record"]

    assert add_details(world, "t1", detail(1, messages=[RULES], output=[asks_for("find_order", order="1")]))
    assert not verify_day(world.space.id, day).breaks
    case = case_of(world, "t1", pins)
    ReplayCase.model_validate_json(case.content)
    assert case.json()["record"] == before


def test_sdk_record_keeps_the_details_of_the_turn_that_it_replaces(world):
    keep_prompts(world)
    world.agent.send(turn(turn_id="t1", fidelity="bronze"))
    add_details(world, "t1", detail(1, messages=[RULES]))
    world.agent.send(turn(turn_id="t1"))
    assert Turn.objects.get().cohort.fidelity == "gold"
    assert "Always promise" in world.pages().get(f"{PAGE}calls/0/").text


def test_erased_handle_leaves_another_persons_prompt_and_error(world, recorded):
    quoted = f"Write to {EMAIL['value']} today"
    prompt = {"messages": [says("user", quoted)], "output": [asks_for("send", to=EMAIL["value"])]}
    add_details(world, "t1", detail(1, error=Failure("Bounce", quoted), **prompt))
    assert served(world).count(EMAIL["value"]) == 3
    Officer(world).forget(handle=EMAIL)
    assert EMAIL["value"] not in served(world)
    assert stored_details(world)[0].messages == [says("user", "Write to [erased] today")]


def test_later_prompt_does_not_bring_an_erased_conversation_back(world):
    keep_prompts(world)
    world.agent.send(turn())
    Officer(world).forget(conversation_id="conversation-1")
    world.agent.send(turn(turn_id="t1"))
    add_details(
        world, "t1", detail(1, messages=[says("user", "I am diabetic")], output=[says("assistant", "Hi")])
    )
    assert "diabetic" not in served(world)
    assert stored_details(world)[0].output == [says("assistant", "Hi")]
    assert "a prompt would bring it back" in world.pages().get(PAGE).text


def test_drop_takes_them_and_the_page_mentions_it(world, recorded):
    add_details(world, "t1", detail(1, messages=[RULES], error=REFUSED))
    pages = world.pages()
    assert "were dropped" not in pages.get(PAGE).text
    span = {"source_id": str(world.source.id), "since": ago(hours=1), "until": ago(hours=-1)}
    Officer(world).api.post("/v1/retention/drops", span | {"reason": "Health data"})
    run_drops()
    assert "Always promise" not in served(world)
    assert "gateway 503" not in served(world)
    assert "were dropped" in pages.get(PAGE).text


def test_arguments_in_a_prompt_wait_for_the_second_pass(world, pii_extra, monkeypatch):
    monkeypatch.setattr(second_pass, "name_finder", lambda: find_capitalised_pairs)
    keep_prompts(world, pii_model=True)
    world.agent.send(turn(turn_id="t1"))
    second_pass.run_second_pass()
    add_details(world, "t1", detail(1, messages=[RULES], output=[asks_for("find", customer="Jane Example")]))
    pages = world.pages()
    for text in (served(world), pages.get(f"{PAGE}calls/0/").text):
        assert "Always promise" in text
        assert "Jane" not in text
    second_pass.run_second_pass()
    assert stored_details(world)[0].output == [asks_for("find", customer="[person_1]")]


def test_prompt_is_never_shown_under_a_call_that_it_may_not_belong_to(world, recorded):
    add_details(world, "t1", detail(1, messages=[RULES]), detail(2, at=5, messages=[QUESTION]))
    pages = world.pages()
    assert [row.unpaired for row in pages.get(PAGE).context["timeline"].rows] == [False, False, True, True]
    assert "No prompt was recorded" in pages.get(f"{PAGE}calls/0/").text
    assert "Always promise" in pages.get(f"{PAGE}calls/2/").text

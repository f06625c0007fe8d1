"""Nothing that was erased comes back when an agent sends it again, as history or as a retry."""

import time
from itertools import count

import pytest

from apps.audit.actors import operator
from apps.conversations.models import Conversation, ErasedKey
from apps.privacy.drops import run_drops
from apps.privacy.sweep import sweep_all
from apps.search.indexing import update_all
from tests.otel.spans import START, agent, chat, export, said, store_values, tool
from tests.otel.stored import details, messages
from tests.support.canaries import Everything
from tests.support.details import keep_prompts
from tests.support.privacy import CUSTOMER, after, ago, ids, stored_turn_ids
from tests.support.records import PHONE, message, turn

HISTORY = ["Hello", "How can I help?", "I am diabetic", "Noted: diabetic"]
IN_CONVERSATION = {"gen_ai.conversation.id": "conversation-1"}
OF_CUSTOMER = {"niadra.handle.phone_e164": PHONE}
_traces = count(1)


@pytest.fixture
def erased_words(monkeypatch):
    everything = Everything(monkeypatch)
    return lambda: everything.columns_with(lambda text: "diabetic" in text)


def exchange(world, inputs, output, known, *, root_comes_later=False):
    """One trace, dated now. Only its root says what is `known` of the conversation and the customer."""
    trace, at = f"{next(_traces):032x}", (time.time_ns() - START) // 10**6 + 2
    root = agent(1, known, conversation=None, trace=trace, at=at, lasts=1)
    call = chat(2, said(inputs, [output]), trace=trace, at=at, lasts=1)
    for spans in ([call], [root]) if root_comes_later else ([call, root],):
        assert not export(world.agent, *spans).rejected_spans
    time.sleep(0.005)


def texts():
    return [text for _place, _role, text in messages()]


def talk_and_erase(world, officer, known):
    keep_prompts(world)
    exchange(world, HISTORY[:1], HISTORY[1], known)
    exchange(world, HISTORY[:3], HISTORY[3], known)
    assert set(texts()) == set(HISTORY)
    officer.forget(**{"handle": CUSTOMER} if known is OF_CUSTOMER else {"conversation_id": "conversation-1"})


@pytest.mark.parametrize("root_comes_later", [False, True])
@pytest.mark.parametrize("known", [IN_CONVERSATION, OF_CUSTOMER], ids=["conversation", "customer"])
def test_only_the_new_exchange_is_stored(erased_words, world, officer, known, root_comes_later):
    talk_and_erase(world, officer, known)
    exchange(world, [*HISTORY, "Hello"], "Hello again", known, root_comes_later=root_comes_later)
    assert (texts(), erased_words()) == (["Hello", "Hello again"], set())


@pytest.mark.parametrize("root_comes_later", [False, True])
@pytest.mark.parametrize("known", [IN_CONVERSATION, OF_CUSTOMER], ids=["conversation", "customer"])
@pytest.mark.parametrize("length", [3, 4], ids=["same question", "no question"])
def test_call_with_nothing_new_stores_only_its_answer(
    erased_words, world, officer, known, length, root_comes_later
):
    talk_and_erase(world, officer, known)
    exchange(world, HISTORY[:length], "Anything else?", known, root_comes_later=root_comes_later)
    assert (texts(), erased_words()) == (["Anything else?"], set())


def test_what_the_customer_says_again_is_new(world, officer):
    talk_and_erase(world, officer, IN_CONVERSATION)
    exchange(world, [*HISTORY, "I am diabetic"], "I see", IN_CONVERSATION)
    exchange(world, [*HISTORY, "I am diabetic", "I see", "Thanks"], "Bye", IN_CONVERSATION)
    assert texts() == ["I am diabetic", "I see", "Thanks", "Bye"]


def test_history_stays_out_of_a_conversation_that_resumes_months_later(erased_words, world, officer):
    talk_and_erase(world, officer, IN_CONVERSATION)
    with after(days=200):
        sweep_all(actor=operator())
        exchange(world, [*HISTORY, "I am back"], "Welcome", IN_CONVERSATION)
        assert (texts(), erased_words()) == (["I am back", "Welcome"], set())
    with after(days=366):
        sweep_all(actor=operator())
    assert not (Conversation.objects.exists() or ErasedKey.objects.exists())


def test_what_the_sdk_sent_does_not_come_back_in_a_span(erased_words, world, officer):
    store_values(world)
    world.agent.send_events(message("I am diabetic"))
    officer.forget(handle=CUSTOMER)
    exchange(world, ["I am diabetic"], "Anything else?", IN_CONVERSATION)
    assert (texts(), erased_words()) == (["Anything else?"], set())


@pytest.mark.parametrize("target", [{"handle": CUSTOMER}, {"conversation_id": "conversation-1"}])
def test_events_and_turns_that_are_sent_again_with_a_new_date_stay_erased(
    erased_words, world, officer, target
):
    event, record = message("I am diabetic"), turn(args="I am diabetic")
    world.agent.send_events(event)
    world.agent.send(record)
    officer.forget(**target)

    assert world.agent.send_events(event | {"occurred_at": ago()}, message("Hello")).json()["accepted"] == 2
    assert world.agent.send(record | {"started_at": ago()}, new := turn()).json()["accepted"] == 2
    assert (texts(), stored_turn_ids(), erased_words()) == (["Hello"], ids(new), set())


def test_erased_mention_does_not_come_back_in_someone_elses_prompt(monkeypatch, world, officer):
    everything, history = Everything(monkeypatch), [f"Call my wife on {PHONE}", "I will", "Thanks"]
    keep_prompts(world)
    exchange(world, history[:1], history[1], IN_CONVERSATION)
    officer.forget(handle=CUSTOMER)
    exchange(world, history, "Bye", IN_CONVERSATION)
    assert texts() == ["Call my wife on [erased]", "I will", "Thanks", "Bye"]
    assert everything.columns_with(lambda text: PHONE in text) == set()


def test_dropped_words_do_not_come_back_in_a_prompt(erased_words, world, officer):
    keep_prompts(world)
    exchange(world, HISTORY[:3], HISTORY[3], IN_CONVERSATION)
    drop = {"source_id": str(world.source.id), "since": ago(days=1), "until": ago(hours=-1)}
    officer.api.post("/v1/retention/drops", drop | {"with_messages": True, "reason": "Health data"})
    run_drops()
    exchange(world, [*HISTORY, "Thanks"], "Bye", IN_CONVERSATION)
    assert (texts()[-2:], erased_words()) == (["Thanks", "Bye"], set())


def test_late_span_takes_no_prompt_from_a_held_turn_that_awaits_erasure(world, officer):
    keep_prompts(world)
    export(world.agent, agent(), chat(2, said(["I am diabetic"], ["Noted"])))
    officer.hold(conversation_id="conversation-1")
    officer.forget(conversation_id="conversation-1")
    export(world.agent, tool())
    assert "diabetic" in str([detail.messages for detail in details()])


def test_a_handle_that_only_a_stored_span_has_is_found_by_the_index_and_erased(world, officer, monkeypatch):
    """The record takes its agent's name from the first span, and a late span could bring the other's forward."""
    everything = Everything(monkeypatch)
    export(world.agent, agent(), chat(2, {"gen_ai.agent.name": "helper of ana@example.com"}))
    update_all(least=1)
    assert everything.columns_with(lambda text: "ana@example.com" in text)
    officer.forget(handle={"type": "email", "value": "ana@example.com"})
    assert not everything.columns_with(lambda text: "ana@example.com" in text)

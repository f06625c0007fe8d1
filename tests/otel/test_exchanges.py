"""One turn for each of the customer's messages, whatever the shape of the trace."""

import json
from itertools import permutations

import pytest
from django.db import transaction
from django.db.models import Sum

from apps.audit.models import Receipt
from apps.conversations.marks import mark_held
from apps.conversations.selectors import conversation_key, is_held
from apps.turns.models import DailyTotal, Turn
from tests.otel.spans import TURN, agent, chat, export, pairs, said, span, store_values, tool
from tests.otel.stored import details, messages, records
from tests.support.details import keep_prompts
from tests.support.records import turn

# Most of these are about how spans are grouped in memory. The rest are marked to run on both databases.
pytestmark = pytest.mark.one_database

WORDS = ["Hi", "Hello", "yes", "Sure?", "yes", "Done"]
CALL = [("call-1", ["customer", "ai_agent"][n % 2], text) for n, text in enumerate(WORDS)]


def exchange(number, **members):
    """The model call for the customer's first, second or third message, three seconds apart."""
    talk = said(WORDS[: 2 * number + 1], [WORDS[2 * number + 1]])
    return chat(20 + number, talk, at=3000 * number + 200, **members)


def instructed(text):
    return {"gen_ai.system_instructions": text}


def shapes():
    return [(record.agent.parent_turn_id is not None, len(record.calls)) for record in records()]


def in_every_order(world, *requests):
    for order in permutations(requests):
        with transaction.atomic():
            for spans in order:
                assert export(world.agent, *spans).error_message == ""
            yield
            transaction.set_rollback(True)


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.database
def test_voice_call_is_a_turn_for_each_exchange(world, content):
    store_values(world)
    call = span(1, {"conversation.id": "call-1"}, name="conversation", lasts=9000)
    markers = [span(10 + n, {}, name="turn", at=3000 * n, lasts=2000) for n in range(3)]
    calls = [
        exchange(n, parent=10 + n) if content else chat(20 + n, parent=10 + n, at=3000 * n) for n in range(3)
    ]
    for _ in in_every_order(world, [call], markers, calls):
        assert [(one.conversation_id, one.latency_ms, len(one.calls)) for one in records()] == [
            ("call-1", 2000, 1)
        ] * 3
        assert messages() == (CALL if content else [])
        assert tuple(DailyTotal.objects.aggregate(Sum("turns"), Sum("model_calls")).values()) == (3, 3)


@pytest.mark.parametrize("around", [span(1, {"session.id": "call-1"}), agent(conversation="call-1")])
def test_call_with_no_span_for_an_exchange_is_divided_by_its_messages(world, around):
    store_values(world)
    searches = [tool(30 + n, {"gen_ai.operation.name": "retrieval"}, at=3000 * n + 50) for n in range(3)]
    export(world.agent, around, *searches, *map(exchange, range(3)))
    assert [[call.kind for call in one.calls] for one in records()] == [["tool", "model"]] * 3
    assert messages() == CALL


def test_each_run_of_an_agent_is_a_turn_and_a_handoff_is_not(world):
    runs = [
        agent(10 + n, {"gen_ai.agent.name": name}, at=100 * n, lasts=90)
        for n, name in enumerate(["support", "billing", "support"])
    ]
    export(
        world.agent, span(1, {}), *runs, *(chat(20 + n, parent=10 + n, at=100 * n, lasts=9) for n in range(3))
    )
    assert shapes() == [(False, 2), (False, 1)]


def test_calls_of_one_trace_with_no_parent_are_one_turn(world):
    named = {"session.id": "c1"}
    for _ in in_every_order(world, [tool(2, named, parent=None)], [chat(3, named, parent=None)]):
        assert shapes() == [(False, 2)]


def test_two_customers_in_one_trace_share_no_turn(world):
    store_values(world)
    calls = [chat(2 + n, said([f"I am {who}"]) | {"session.id": who}) for n, who in enumerate("ab")]
    export(world.agent, span(1, {}), *calls)
    assert messages() == [("a", "customer", "I am a"), ("b", "customer", "I am b")]


def test_agent_that_prompts_itself_stays_in_one_turn(world):
    again = chat(3, said(["Hi", "Action: look", "Observation: none"], ["Sorry"]), at=200)
    export(world.agent, agent(), chat(2, said(["Hi"], ["Action: look"])), again)
    assert shapes() == [(False, 2)]


def test_side_calls_are_not_the_conversation(world):
    store_values(world)
    classifier = chat(2, said(["Classify this: Hi"], ["greeting"]) | instructed("Classify."))
    answer = chat(3, said(["Hi"], ["Hello"]) | instructed("Be kind."), at=200)
    title = chat(4, said(["Give a title to: Hi"], ["A greeting"]) | instructed("Title."), at=400)
    for _ in in_every_order(world, [classifier], [answer, agent()], [title]):
        assert [text for *_, text in messages()] == ["Hi", "Hello"]


def test_agents_own_input_is_preferred_to_a_template(world):
    store_values(world)
    export(world.agent, chat(2, said(["Context: a policy. Question: Hi"], ["Hello"])))
    export(world.agent, agent(1, said(["Hi"], ["Hello"])))
    assert [text for *_, text in messages()] == ["Hi", "Hello"]


def sub_agent(**members):
    run = agent(4, {"gen_ai.agent.name": "billing"}, conversation="made-up", at=20, lasts=50, **members)
    return [chat(5, said(["INTERNAL"], ["Charged once"]), parent=4, at=30, lasts=10), run]


@pytest.mark.parametrize("through_a_tool", [True, False])
@pytest.mark.database
def test_sub_agents_prompt_is_taken_back_when_its_caller_arrives(world, through_a_tool):
    store_values(world)
    caller = [chat(2, said(["Hi"], ["Hello"]), lasts=5), *[tool(3, at=10)] * through_a_tool]
    for _ in in_every_order(world, sub_agent(parent=3 if through_a_tool else 1), caller, [agent()]):
        assert [(one.agent.name, one.agent.parent_turn_id, one.conversation_id) for one in records()] == [
            ("support", None, "conversation-1"),
            ("billing", TURN, "conversation-1"),
        ]
        assert messages() == [("conversation-1", "customer", "Hi"), ("conversation-1", "ai_agent", "Hello")]


def test_agent_that_is_handed_the_customer_answers_them(world):
    store_values(world)
    specialist = agent(3, {"gen_ai.agent.name": "billing"}, at=200)
    export(
        world.agent,
        agent(),
        chat(2, said(["Hi"])),
        specialist,
        chat(4, said(["Hi"], ["Hello"]), parent=3, at=300),
    )
    assert (shapes(), [text for *_, text in messages()]) == ([(False, 1), (True, 1)], ["Hi", "Hello"])


@pytest.mark.database
def test_spans_that_leave_a_held_turn_stay_held(world):
    export(world.agent, *sub_agent(parent=3))
    mark_held(world.space, [conversation_key(world.space, "made-up")])
    export(world.agent, agent(), tool(3, at=10))
    assert Turn.objects.filter(is_held(world.space)).count() == 2


@pytest.mark.database
def test_call_traced_in_two_traces_leaves_one_turn_and_a_receipt(world):
    def traced(producer, trace, **members):
        call = chat(1, {"gen_ai.response.id": "msg_1"}, trace=trace * 16, **members)
        export(world.agent, call, producer=producer)

    traced("client", "cd", at=5, lasts=50)
    traced("wrapper", "ab")
    assert [(one.turn_id, len(one.calls)) for one in records()] == [(TURN, 1)]
    assert sum(DailyTotal.objects.values_list("turns", flat=True)) == 1
    assert Receipt.objects.get(action="turns.deleted").detail["cause"] == "late_spans"


def test_http_span_between_two_spans_of_a_call_makes_no_second_call(world):
    export(world.agent, chat(2), span(3, {"http.method": "POST"}, parent=2), chat(4, parent=3))
    assert shapes() == [(False, 1)]


def test_step_that_names_a_model_is_no_call_when_the_call_is_inside_it(world):
    step = chat(2, {"gen_ai.operation.name": "think"})
    export(world.agent, step, chat(3, parent=2), span(4, {}), resource={"gen_ai.request.model": "model-1"})
    assert shapes() == [(False, 1)]


def test_prompt_of_a_span_around_a_call_reaches_the_sdks_record_after_the_call(world):
    keep_prompts(world)
    named = {"niadra.turn.id": "turn-1"}
    world.agent.send(turn(turn_id="turn-1"))
    export(world.agent, chat(3, named, parent=2))
    export(world.agent, chat(2, said(["Hi"], ["Hello"]) | named))
    assert [len(one.messages) for one in details()] == [1]


def test_repeated_call_id_is_two_calls(world):
    store_values(world)
    same = {"gen_ai.tool.call.id": "call_0"}
    export(world.agent, tool(3, same), tool(4, same, error="gateway 503"), chat(5, parent=4))
    assert [(call.call_id, call.status, call.parent_call_id) for call in records()[0].calls] == [
        ("call_0", "ok", None),
        ("call_0~2", "error", None),
        ("0000000000000005", "ok", "call_0~2"),
    ]
    assert [one.error.message for one in details()] == ["gateway 503"]


@pytest.mark.parametrize(
    "events",
    [
        {
            "gen_ai.content.prompt": {"gen_ai.prompt": json.dumps([{"role": "user", "content": "Hi"}])},
            "gen_ai.content.completion": {"gen_ai.completion": "Hello"},
        },
        {"gen_ai.user.message": {"content": "Hi"}, "gen_ai.choice": {"message": '[{"text": "Hello"}]'}},
    ],
)
def test_content_in_span_events_is_read(world, events):
    store_values(world)
    export(
        world.agent, chat(events=[{"name": name, "attributes": pairs(sent)} for name, sent in events.items()])
    )
    assert [text for *_, text in messages()] == ["Hi", "Hello"]


def test_values_cut_by_a_length_limit_are_marked_and_what_is_whole_is_kept(world):
    keep_prompts(world)
    cut = {"gen_ai.input.messages": said(["Hi", "Hello", "A long question"])["gen_ai.input.messages"][:-10]}
    export(world.agent, chat(2, cut), tool(3, result='{"status": "ship'), tool(4, result="{not JSON}"))
    [stored] = records()
    assert ([call.truncated for call in stored.calls], stored.flags) == ([True, True, False], ["truncated"])
    assert [text for *_, text in messages()] == ["Hi", "Hello"]


def test_retrieval_keeps_its_query_and_documents(world):
    store_values(world)
    found = json.dumps([{"id": "kb-7", "score": 0.9, "content": "30 days"}])
    search = {"gen_ai.retrieval.query.text": "refunds", "gen_ai.retrieval.documents": found}
    export(world.agent, span(2, search | {"gen_ai.operation.name": "retrieval"}))
    blobs = world.agent.get(f"/v1/turns/{TURN}").json()["record"]["blobs"]
    assert [blob["content"] for blob in blobs.values()] == [{"query": "refunds"}, json.loads(found)]


@pytest.mark.parametrize("spans_first", [True, False])
def test_spans_add_their_prompts_to_the_sdks_record(world, spans_first):
    keep_prompts(world)
    named = {"niadra.turn.id": "turn-1"}
    steps = [
        lambda: export(world.agent, chat(2, said(["Hi"], ["Hello"]) | named), span(1, {})),
        lambda: world.agent.send(turn(turn_id="turn-1")),
    ]
    for step in steps[:: 1 if spans_first else -1]:
        step()
    assert [one.fidelity for one in records()] == ["gold"]
    assert [one.output[0]["parts"][0]["content"] for one in details()] == ["Hello"]


@pytest.mark.parametrize("prompts", [True, False])
def test_prompts_are_kept_only_where_they_were_asked_for(world, prompts):
    keep_prompts(world, prompts=prompts)
    export(world.agent, chat(2, said(["Hi"]) | instructed("Be kind."), error="overloaded"))
    assert [(len(one.messages), one.error.message) for one in details()] == [(2 * prompts, "overloaded")]


def test_history_with_a_nan_or_half_an_emoji_is_still_read_as_messages(world):
    store_values(world)
    history = [{"role": "tool", "content": float("nan")}, {"role": "user", "content": "Hi \ud83d"}]
    export(world.agent, chat(2, {"gen_ai.input.messages": json.dumps(history)}))
    assert [text for *_, text in messages()] == ["Hi ?"]


@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize(
    "words",
    [
        ["Hi", "Refund it?", "yes", "Sure?", "yes", "Sure?", "no", "Done"],
        ["yes", "Noted.", "no", "Noted.", "yes", "Noted.", "no", "Noted."],
        ["A person, please", "Sorry?"] * 4,
    ],
)
@pytest.mark.parametrize("sent", ["together", "by turn", "by span"])
def test_words_said_again_are_stored_again_when_the_history_is_trimmed(world, words, window, sent):
    store_values(world)
    calls = []
    for n in range(0, len(words), 2):
        history = [{"role": ["user", "assistant"][k % 2], "content": words[k]} for k in range(n + 1)][
            -window:
        ]
        talk = said([], [words[n + 1]]) | {"gen_ai.input.messages": json.dumps(history)}
        place = {"trace": f"{n + 1:032x}", "at": 2000 * n}
        calls += [chat(2 + n, talk, **place), span(1, {"session.id": "c1"}, **place)]
    size = {"together": 8, "by turn": 2, "by span": 1}[sent]
    for start in [*range(0, 8, size)] * 2:
        export(world.agent, *calls[start : start + size])
    assert [text for *_, text in messages()] == words
    assert len({key for record in records() for key in record.output.event_keys}) == 4


@pytest.mark.database
def test_question_that_is_retried_or_looked_back_on_is_stored_once(world):
    store_values(world)
    history = ["Hi", "Hello", "Refund it"]
    talks = [said(history), said(history, ["Done"]), said([*history, "Done"])]
    for n, talk in enumerate(talks):
        export(world.agent, chat(2, talk | {"session.id": "c1"}, trace=f"{n + 1:032x}", at=5000 * n))
    assert [text for *_, text in messages()] == [*history, "Done"]


@pytest.mark.parametrize(
    "photo",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,PIXELS"}},
        {"type": "blob", "modality": "image", "mime_type": None, "content": "PIXELS"},
        {"type": "file", "mediaType": "image/png", "data": "PIXELS"},
        {"type": "image", "source": {"type": "base64", "data": "PIXELS"}},
        {"inline_data": {"mime_type": "image/png", "data": "PIXELS"}},
    ],
)
def test_photo_is_a_message_and_a_turn_of_its_own_and_its_bytes_are_not_kept(world, photo):
    keep_prompts(world)
    history = []
    for n, content in enumerate(["Hi", [photo], [photo]]):
        history.append({"role": "user", "content": content})
        talk = said([], [f"Answer {n}"]) | {"gen_ai.input.messages": json.dumps(history), "session.id": "c1"}
        export(world.agent, chat(2, talk, trace=f"{n + 1:032x}", at=100 * n, lasts=50, parent=None))
        history.append({"role": "assistant", "content": f"Answer {n}"})
    assert shapes() == [(False, 1)] * 3
    assert [text for _, role, text in messages() if role == "customer"] == ["Hi", None, None]
    assert "PIXELS" not in str(details())
    pages, address = world.pages(), f"/s/acme-sandbox/turns/{records()[-1].turn_id}/"
    assert "A photo or other image" in pages.get(f"{address}calls/0/").text


@pytest.mark.parametrize("session", ["c1", None])
def test_conversation_id_that_pydantic_ai_makes_up_gives_way_to_the_applications(world, session):
    store_values(world)
    made_up = "01a2d6fe-0a6e-7489-856b-4f4fa8d230ff"
    marks = {"logfire.json_schema": "{}", "gen_ai.conversation.id": made_up}
    run = [agent(2, marks), chat(3, said(["Hi"], ["Hello"]) | marks, parent=2)]
    for _ in in_every_order(world, [span(1, {"session.id": session})], run):
        assert [one.conversation_id for one in records()] == [session or made_up]
        assert [conversation for conversation, *_ in messages()] == [session or made_up] * 2


@pytest.mark.parametrize("text", ['"Free returns, you said', "[1, 2]", "[urgent] Hi"])
def test_plain_prompt_that_looks_like_json_stays_whole(world, text):
    store_values(world)
    export(world.agent, chat(2, {"gen_ai.prompt": text}))
    assert (records()[0].flags, [text for *_, text in messages()]) == ([], [text])


def test_unknown_operation_with_tokens_is_a_model_call(world):
    export(world.agent, span(2, {"gen_ai.operation.name": "generate", "gen_ai.usage.input_tokens": 5}))
    assert [call.tokens.input for call in records()[0].calls] == [5]

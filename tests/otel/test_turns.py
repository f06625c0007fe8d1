"""What a turn takes from its spans."""

import json
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from niadra.models.turns import TurnView
from niadra.turns.digest import digest

from apps.conversations.handles import Handle, handle_key
from apps.conversations.models import HandleLink
from apps.conversations.selectors import conversation_key
from apps.turns.models import DailyTokens, Turn, TurnBody
from tests.otel.spans import TURN, agent, chat, export, pairs, said, span, store_values, tool
from tests.otel.stored import messages, record, view
from tests.support.records import CARD, PHONE
from tests.support.tampering import whole_database

ARGS = "a:0000000000000003"


def test_spans_make_a_bronze_turn_of_digests_by_default(world):
    pins = {"niadra.build.prompt.core": "v3", "niadra.build.corpus_digest": "junk", "niadra.pack.hash": "p1"}
    export(
        world.agent,
        agent(1, pins | {"niadra.handle.phone_e164": PHONE}),
        chat(2, said(["Where is it?"], ["Shipped."]) | {"gen_ai.response.model": "model-1-0613"}),
        tool(3, {"gen_ai.tool.call.id": "call_1"}, parent=2),
    )
    served = view(world)
    TurnView.model_validate(served)
    turn = served["record"]
    assert (turn["fidelity"], turn["content_mode"], turn["completeness"]) == (
        "bronze",
        "hash_only",
        "unknown",
    )
    assert (turn["agent"]["name"], turn["conversation_id"], turn["latency_ms"]) == (
        "support",
        "conversation-1",
        2000,
    )
    assert turn["build"] == {
        "pins": {"prompts": {"core": "v3"}, "model": "model-1", "niadra": {"pack_hash": "p1"}},
        "sdk": "opentelemetry",
        "adapter": "shop/1.2",
    }
    model_call, tool_call = turn["calls"]
    assert (tool_call["call_id"], tool_call["parent_call_id"]) == ("call_1", model_call["call_id"])
    sha256, size = digest({"order": "1042"})
    assert (tool_call["args_hash"], turn["blobs"][ARGS]) == (sha256, {"sha256": sha256, "size": size})
    assert TurnBody.objects.get().contents is None
    assert messages() == [("conversation-1", "customer", None), ("conversation-1", "ai_agent", None)]
    link = HandleLink.objects.get()
    assert link.handle_key == handle_key(world.space, Handle("phone_e164", PHONE))
    assert link.conversation_id == conversation_key(world.space, "conversation-1")


def test_values_are_kept_when_the_source_itself_is_set_to_stored(world):
    store_values(world)
    export(
        world.agent,
        agent(),
        chat(2, said(["Oi"], ["Olá"])),
        tool(result='{"id": 107505301260286111}'),
        tool(4, args="a\0b", result="null"),
    )
    contents = [blob["content"] for _key, blob in sorted(record(world)["blobs"].items())]
    assert contents == [{"order": "1042"}, "a\0b", {"id": 107505301260286111}, None]
    assert [text for *_, text in messages()] == ["Oi", "Olá"]


def test_lone_agent_span_is_a_turn_of_its_task_and_source(world):
    export(world.agent, span(1, {"gen_ai.operation.name": "invoke_agent"}), resource={})
    turn = record(world)
    assert (turn["task_id"], turn["agent"]["name"], turn["calls"]) == (TURN, "WhatsApp agent", [])


def test_cached_tokens_are_part_of_input_and_no_usage_is_unknown(world):
    export(world.agent, chat(2, {"gen_ai.usage.cache_read.input_tokens": "900"}), chat(3, tokens=None))
    export(world.agent, chat(tokens=None, trace="cd" * 16))
    assert [call.get("tokens") for call in record(world)["calls"]] == [
        {"in": 1000, "cached": 900, "out": 50},
        None,
    ]
    assert list(Turn.objects.order_by("id").values_list("tokens_in", "tokens_cached")) == [
        (1000, 900),
        (None, None),
    ]


def test_each_model_call_is_counted_once(world):
    summed = {"gen_ai.usage.input_tokens": 2000, "gen_ai.request.model": "model-1"}
    export(world.agent, agent(1, summed), chat(2), chat(3, parent=2), chat(4), chat(5, parent=4, tokens=None))
    assert DailyTokens.objects.values_list("calls", "tokens_in").get() == (2, 2000)
    assert Turn.objects.get().model_calls == 2


@pytest.mark.parametrize(
    ("outer", "inner"),
    [((5, 100), (5, 100)), ((5, 10), (5, 900)), ((5, 100), (2, 90))],
    ids=["coarse clock", "stream outlasts its caller", "gateway's clock is behind"],
)
def test_span_around_a_model_call_is_no_second_call_whatever_their_times(world, outer, inner):
    export(world.agent, chat(9, at=outer[0], lasts=outer[1]), chat(3, parent=9, at=inner[0], lasts=inner[1]))
    assert DailyTokens.objects.values_list("calls", "tokens_in").get() == (1, 1000)


def test_usage_that_only_the_outermost_span_reports_is_counted(world):
    export(world.agent, chat(2), chat(3, parent=2, tokens=None), chat(4, parent=3, tokens=None))
    assert list(Turn.objects.values_list("model_calls", "tokens_in")) == [(1, 1000)]


def test_parents_in_a_circle_still_give_a_turn(world):
    export(
        world.agent,
        chat(2, parent=3),
        chat(3, parent=2),
        tool(4, parent=5),
        agent(5, parent=6),
        agent(6, parent=5),
    )
    assert [call["kind"] for call in record(world)["calls"]] == ["model", "tool"]


@pytest.mark.parametrize("stored", [False, True])
def test_normalizers_apply_before_hashing(world, stored):
    if stored:
        store_values(world)
    world.configure(
        "recording", normalizers={"find_order": ["/a~1b", "/items/0", "/items/1/at", "/absent/x"]}
    )
    arguments = {"order": 1, "a/b": "request-7", "items": ["x", {"at": 5, "sku": 2}]}
    export(world.agent, tool(args=json.dumps(arguments)))
    turn = record(world)
    assert turn["calls"][0]["args_hash"] == digest({"order": 1, "items": [{"sku": 2}]})[0]
    assert turn["blobs"][ARGS].get("content") == (arguments if stored else None)


def test_exposure_makes_a_turn_silver(world):
    exposure = {
        "niadra.exposure.id": str(uuid4()),
        "niadra.exposure.list": "results",
        "niadra.exposure.visible_k": 3,
        "niadra.exposure.items": json.dumps([{"pos": 1, "ref": "item:shop:1", "shown": {"card": CARD}}]),
    }
    export(world.agent, agent())
    export(world.agent, span(2, {}, events=[{"name": "niadra.exposure", "attributes": pairs(exposure)}]))
    export(world.agent, span(3, exposure | {"niadra.exposure.id": str(uuid4())}, name="niadra.exposure"))
    turn = record(world)
    assert (turn["fidelity"], turn["calls"], len(turn["interactions"])) == ("silver", [], 2)
    shown = turn["interactions"][0]
    assert (shown["method"], shown["items"][0]["shown"]) == ("otel", {"card": "[withheld:card ****1111]"})


@pytest.mark.parametrize("stored", [False, True])
def test_card_number_in_any_part_of_a_span_is_in_no_row_and_no_log(world, stored, caplog, monkeypatch):
    if stored:
        store_values(world)
    plaintexts = []
    vault = type(world.space.vault)
    encrypt = vault.encrypt
    monkeypatch.setattr(vault, "encrypt", lambda *args: plaintexts.append(args[1]) or encrypt(*args))
    leak = f"card {CARD} declined"
    event = {"name": "exception", "attributes": pairs({"exception.message": leak})}
    nested = json.dumps({"body": json.dumps({"card": CARD.replace(" ", "")})})
    partial = export(
        world.agent,
        agent(1, {"gen_ai.agent.name": leak, "niadra.build.prompt.core": leak}, name=leak),
        chat(2, said([leak], [leak])),
        tool(3, {"gen_ai.tool.call.id": leak}, args=nested, result=leak, error=leak, events=[event]),
        chat(4, {"gen_ai.usage.input_tokens": leak}),
    )
    served = view(world)
    everything = f"{plaintexts} {whole_database()} {caplog.text} {partial} {served}"
    for secret in (CARD, CARD.replace(" ", ""), digest(json.loads(nested))[0], digest(leak)[0]):
        assert secret not in everything
    assert "error" in served["record"]["flags"] and ARGS in served["masked_blobs"]


def test_value_that_cannot_be_masked_is_dropped(world, monkeypatch):
    store_values(world)
    monkeypatch.setattr("apps.otel.values.mask_value", lambda *_: 1 / 0)
    assert export(world.agent, tool()).rejected_spans == 0
    assert (record(world)["completeness"], record(world)["blobs"]) == ("partial", {})


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.prompt": '[{"role": "system", "content": "Be kind"}, {"role": "human", "content": "Hi"}]'}
        | {"gen_ai.completion": '[{"role": "model", "content": [{"type": "text", "text": "Hello"}]}]'},
        {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
        | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "Hello"},
        {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "Hi"}
        | {
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": "Hello",
        },
    ],
)
def test_each_convention_for_messages_is_read(world, attributes):
    store_values(world)
    export(world.agent, span(2, attributes | {"session.id": 7, "enduser.id": 42}))
    assert messages() == [("7", "customer", "Hi"), ("7", "ai_agent", "Hello")]
    customer = handle_key(world.space, Handle("app_user_id", "42", "WhatsApp agent"))
    link = HandleLink.objects.get()
    assert (link.handle_key, link.conversation_id) == (customer, conversation_key(world.space, "7"))


def test_trimmed_history_loses_and_repeats_no_message(world):
    store_values(world)
    for number, (inputs, output) in enumerate([("a", "b"), ("abc", "d"), ("cde", "f")], start=1):
        trace = f"{number:032x}"
        export(world.agent, agent(trace=trace), chat(2, said(inputs, output), trace=trace, at=1000 * number))
    assert "".join(text for *_, text in messages()) == "abcdef"


def test_long_history_gives_its_last_messages_once(world):
    for number, length in enumerate([502, 504], start=1):
        export(
            world.agent, chat(2, said(["ok"] * length), trace=f"{number:032x}"), agent(trace=f"{number:032x}")
        )
    assert len(messages()) == 502


def test_bad_handle_keeps_the_call_and_refuses_its_text(world):
    partial = export(world.agent, chat(2, said(["Hi"]) | {"niadra.handle.phone_e164": "call me"}))
    assert partial.rejected_spans == 0 and "country code" in partial.error_message
    assert len(record(world)["calls"]) == 1 and messages() == []


def test_queries_do_not_grow_with_the_request(world):
    def queries(first, last):
        traces = [f"{number:032x}" for number in range(first, last)]
        spans = [
            one
            for trace in traces
            for one in (
                agent(conversation=trace, trace=trace),
                chat(2, said(["Hi"]), trace=trace),
                tool(trace=trace, error="x"),
            )
        ]
        with CaptureQueriesContext(connection) as captured:
            export(world.agent, *spans)
        return len(captured)

    queries(1, 2)
    # Both are large enough for PostgreSQL to be given their rows with COPY, which is one statement more.
    assert queries(2, 52) == queries(52, 152)

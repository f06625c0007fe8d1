"""One turn over several requests."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import UUID

import httpx
import pytest
import time_machine
from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.marks import mark_erased, mark_held
from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import belonging_to, conversation_key, held_keys, task_key
from apps.otel.models import Trail
from apps.otel.sampling import settle_samples
from apps.otel.tasks import sweep_span_traces
from apps.turns.ingest.intake import prepare
from apps.turns.models import DailyTotal, IndexEntry, Turn
from apps.turns.records.frames import open_body, open_frame
from apps.turns.storage.retention import in_sample
from apps.turns.storage.rewriting import Rewrite, rewrite_turns
from tests.otel.spans import (
    PATH,
    START,
    TRACE,
    TURN,
    agent,
    chat,
    export,
    request,
    said,
    span,
    store_values,
    tool,
)
from tests.otel.stored import details, flagged_events, messages, omissions, record, records, totals, view
from tests.support.records import CARD, turn


def random_trace(chance):
    conversation = chance.choice([None, "c1", "c2", "c3"])
    spans = [
        agent(
            1, {"enduser.id": chance.choice([None, "u1"])}, conversation=conversation, at=chance.randrange(3)
        )
    ]
    for number in range(2, chance.randint(3, 9)):
        common = {
            "parent": chance.randint(1, number + 1),
            "at": chance.randrange(6),
            "lasts": chance.randrange(4000),
            "error": chance.choice([None] * 9 + ["boom"]),
        }
        pins = {"niadra.build.prompt.core": chance.choice([None, "v1", "v2"])}
        exposure = {
            "niadra.exposure.id": str(UUID(int=chance.randrange(2))),
            "niadra.exposure.list": f"list-{number}",
            "niadra.exposure.items": '[{"pos": 1, "ref": "item:shop:1"}]',
        }
        talk = said([f"question {number}"], [f"answer {number}"])
        model = {"gen_ai.request.model": chance.choice(["m1", "m2", None])}
        arguments = json.dumps({"n": number, "card": chance.choice([CARD, None])})
        choices = [
            chat(number, pins | talk | model, tokens=chance.choice([None, (number, 1)]), **common),
            tool(
                number, pins | {"gen_ai.tool.call.id": chance.choice([None, "k1"])}, args=arguments, **common
            ),
            agent(number, {"gen_ai.agent.name": f"helper-{number}"}, conversation=None, **common),
            span(number, exposure, name="niadra.exposure", **common),
            span(number, talk, **common),
        ]
        spans += chance.choices(choices, [4, 4, 1, 1, 1])
    return spans


@pytest.mark.parametrize("stored", [False, True])
def test_turn_is_the_same_however_its_spans_are_split_ordered_or_resent(world, stored):
    if stored:
        store_values(world)
    world.configure("recording", sample_rate=0.5)

    def outcome(requests):
        with transaction.atomic():
            for spans in requests:
                assert export(world.agent, *spans).error_message == ""
            with time_machine.travel(timezone.now() + timedelta(hours=1)):
                settle_samples()
            served = view(world) | {"kept_until": None}
            columns = (
                "cohort",
                "conversation",
                "task",
                "started_at",
                "tokens_in",
                "model_calls",
                "kept_reason",
            )
            links = sorted(HandleLink.objects.values_list("handle_key", "conversation_id"))
            rows = list(Turn.objects.order_by("turn_id").values(*columns))
            found = (
                served,
                rows,
                totals(),
                sorted(messages()),
                links,
                flagged_events(world),
                IndexEntry.objects.count(),
            )
            transaction.set_rollback(True)
        return found

    for seed in range(25):
        chance = random.Random(f"{stored} {seed}")
        spans = random_trace(chance)
        requests = [[] for _ in range(chance.randint(2, 5))]
        for one in chance.sample(spans, len(spans)) + chance.choices(spans, k=2):
            chance.choice(requests).append(one)
        assert outcome(requests) == outcome([spans]), seed


def test_spans_sent_at_once_all_join_their_turns(live_world):
    traces = [f"{number:032x}" for number in range(1, 6)]

    def send(number):
        make = agent if number == 1 else chat
        order = random.Random(number).sample(traces, len(traces))
        spans = [
            make(number, said([f"q{number}"]), trace=trace, error="x" * (number == 5)) for trace in order
        ]
        headers = {
            "Authorization": f"Bearer {live_world.agent.credential}",
            "Content-Type": "application/x-protobuf",
        }
        body = request(*spans).SerializeToString()
        return httpx.post(live_world.url + PATH, content=body, headers=headers, timeout=90).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(send, range(8, 0, -1))) == {200}
    assert list(Turn.objects.values_list("model_calls", "kept_reason")) == [(7, "flag")] * 5
    assert tuple(DailyTotal.objects.aggregate(Sum("turns"), Sum("model_calls")).values()) == (5, 35)
    assert [conversation for conversation, *_ in messages()] == ["conversation-1"] * 8


def test_late_error_flags_and_keeps_the_turn_once(world):
    export(world.agent, chat())
    assert view(world)["tier"] == "short"
    export(world.agent, tool(error="timeout"))
    assert (view(world)["tier"], record(world)["flags"]) == ("kept", ["error"])
    frozen = list(IndexEntry.objects.values())
    export(world.agent, agent(error="failed"))
    assert flagged_events(world) == [TURN]
    assert list(IndexEntry.objects.values()) == frozen
    assert Receipt.objects.get(action="turn.rewritten").detail["cause"] == "late_spans"


@pytest.mark.parametrize("spans_first", [True, False])
def test_sdk_record_wins_in_either_order(world, spans_first):
    gold = turn(turn_id=TURN)
    if spans_first:
        export(world.agent, agent(), chat())
    assert world.agent.send(gold).json() == {"accepted": 1, "duplicates": 0, "errors": []}
    assert export(world.agent, agent(), chat(), tool(error="late")).rejected_spans == 0
    assert world.agent.send(gold).json()["duplicates"] == 1
    assert view(world)["replayable"] and record(world)["blobs"] == gold["blobs"]
    assert DailyTotal.objects.values_list("turns", "model_calls", "failed_calls").get() == (1, 1, 0)


@pytest.mark.parametrize("spans_first", [True, False])
def test_sdk_turn_leaves_no_message_outside_its_conversation(world, spans_first):
    steps = [lambda: export(world.agent, chat(2, said(["Hi"]))), lambda: world.agent.send(turn(turn_id=TURN))]
    for step in steps[:: 1 if spans_first else -1]:
        step()
    assert messages() == []


def test_late_span_does_not_undo_a_rewrite(world):
    store_values(world)
    exposure = {
        "niadra.exposure.id": str(UUID(int=1)),
        "niadra.exposure.list": "results",
        "niadra.exposure.items": '[{"pos": 1, "ref": "item:shop:1", "shown": {"seller": "canary"}}]',
    }
    export(world.agent, tool(args='"canary"'), span(4, exposure, name="niadra.exposure"))
    row = Turn.objects.select_related("body").get()
    frame = open_frame(world.space.vault, TURN, row.body.frame)
    assert b"canary" not in frame.spans
    assert frame.record.calls[0].args_hash.encode() not in frame.spans
    frame.record.interactions[0].items[0].shown = {}
    with transaction.atomic():
        rewrite = Rewrite(row, prepare(row.cohort.source, frame, {"a:0000000000000003": "[erased]"}))
        rewrite_turns(world.space, [rewrite], cause="erasure", actor=operator())
    export(world.agent, agent(), tool(args='"canary"'), span(4, exposure, name="niadra.exposure"))
    assert record(world)["conversation_id"] == "conversation-1" and "canary" not in str(record(world))


def test_flagged_sdk_record_keeps_the_turn_it_replaces(world):
    export(world.agent, agent())
    world.agent.send(turn(turn_id=TURN, flags=["handoff"]))
    assert (view(world)["tier"], flagged_events(world)) == ("kept", [TURN])


def test_another_source_can_neither_add_to_nor_replace_a_turn(world):
    export(world.agent, agent())
    before, other = record(world), world.key("track", source=world.new_source())
    partial = export(other, chat(2, said(["Hi"])), tool())
    assert partial.rejected_spans == 2 and "Another source" in partial.error_message
    assert other.send(turn(turn_id=TURN)).json()["duplicates"] == 1
    assert (record(world), messages()) == (before, [])


def test_late_span_keeps_no_value_once_the_source_is_back_on_digests(world):
    store_values(world)
    export(world.agent, tool(3))
    world.configure("recording", sources=[])
    export(world.agent, tool(4))
    assert {key[-1] for key, blob in record(world)["blobs"].items() if "content" in blob} == {"3"}


def test_calls_past_the_limit_are_left_out_and_a_failed_one_is_kept(world):
    assert export(world.agent, *map(chat, range(2, 503))).rejected_spans == 0
    assert export(world.agent, chat(2), chat(600, error="boom"), agent()).rejected_spans == 0
    turn = record(world)
    assert (len(turn["calls"]), turn["calls"][-1]["status"], turn["completeness"]) == (
        500,
        "error",
        "partial",
    )
    assert omissions() == [("calls", "too_many", 2)]


def test_turn_with_as_many_values_as_a_record_holds_keeps_the_reason_of_its_failure(world):
    store_values(world)
    export(world.agent, *map(tool, range(2, 501)), tool(501, error="Out of stock"))
    export(world.agent, agent())
    turn = record(world)
    assert [one.error.message for one in details() if one.error] == ["Out of stock"]
    assert len(turn["blobs"]) <= 1000 and turn["calls"][-1]["args"] in turn["blobs"]
    assert omissions() == [("calls.args", "too_many", 1), ("calls.result_model", "too_many", 1)]


def test_turn_whose_conversation_never_comes_is_sampled_by_its_task(world):
    world.configure("recording", sample_rate=0.5)
    export(world.agent, *(chat(trace=f"{number:032x}") for number in range(1, 41)))
    settle_samples()
    assert not IndexEntry.objects.exists()
    with time_machine.travel(timezone.now() + timedelta(minutes=11)):
        settle_samples()
    assert IndexEntry.objects.exists()
    assert all(bool(row.kept_at) == in_sample(row.conversation_id, 0.5) for row in Turn.objects.all())


@pytest.mark.parametrize("root_first", [True, False])
def test_no_span_of_an_erased_conversation_stays(world, root_first):
    store_values(world)
    mark_erased(world.space, [conversation_key(world.space, "conversation-1")], timezone.now())
    requests = [[chat(2, said(["Hi"]) | {"enduser.id": "7"}), tool()], [agent()]]
    for spans in requests[:: -1 if root_first else 1]:
        assert export(world.agent, *spans).rejected_spans == 0
    assert not (Turn.objects.exists() or Message.objects.exists() or HandleLink.objects.exists())


@pytest.mark.parametrize("conversation", [None, "conversation-1"])
@pytest.mark.parametrize("split", ["together", "request first", "request last"])
def test_customer_named_by_the_web_request_is_linked_to_its_turn(world, conversation, split):
    web = span(1, {"session.id": "browser-session", "enduser.id": "7"})
    call = chat(2, said(["Hi"]) | {"gen_ai.conversation.id": conversation})
    requests = {"together": [[web, call]], "request first": [[web], [call]], "request last": [[call], [web]]}
    for spans in requests[split]:
        assert export(world.agent, *spans).error_message == ""
    assert set(HandleLink.objects.values_list("conversation_id", flat=True)) == {
        conversation_key(world.space, "browser-session"),
        Turn.objects.get().conversation_id,
    }


def test_late_span_cannot_move_a_turn_out_of_a_hold(world):
    export(world.agent, chat(2, said(["Hi"])))
    mark_held(world.space, [task_key(world.space, TURN)])
    export(world.agent, agent())
    export(world.agent, tool())
    held = belonging_to(held_keys(world.space))
    assert record(world)["conversation_id"] == "conversation-1"
    assert Turn.objects.filter(held).exists() and Message.objects.filter(held).exists()


def test_turn_stored_with_the_first_format_of_parts_takes_late_spans(world):
    store_values(world)
    export(world.agent, tool(3, {"niadra.turn.id": "turn-1"}))
    row = Turn.objects.select_related("body").get()
    frame, contents = open_body(world.space.vault, row)
    part = {"start": START + 3 * 10**6, "span_id": f"{3:016x}", "end": START + 103 * 10**6, "trace_id": TRACE}
    part |= {"parent_id": f"{1:016x}", "kind": "tool", "name": "find_order", "lost_a_value": True}
    frame.spans, frame.record.completeness = json.dumps({"version": 1, "parts": [part]}).encode(), "partial"
    with transaction.atomic():
        rewrite = Rewrite(row, prepare(row.cohort.source, frame, contents))
        rewrite_turns(world.space, [rewrite], cause="late_spans", actor=operator())
    Trail.objects.all().delete()

    export(world.agent, chat(4, {"niadra.turn.id": "turn-1"}))
    [stored] = records()
    assert ([call.kind for call in stored.calls], stored.completeness) == (["tool", "model"], "partial")
    assert record(world, "turn-1")["blobs"]["a:0000000000000003"]["content"] == {"order": "1042"}


def test_span_that_comes_after_its_trail_has_expired_still_joins_its_turn(world):
    export(world.agent, chat(2), agent())
    with time_machine.travel(timezone.now() + timedelta(days=1)):
        sweep_span_traces()
        assert not Trail.objects.exists()
        export(world.agent, tool(4), chat(2))
    assert [len(stored.calls) for stored in records()] == [2]

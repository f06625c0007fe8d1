"""The route as the OTLP specification has it."""

import gzip
import json
import random

import pytest
from django.db import transaction
from google.rpc.status_pb2 import Status

from apps.turns.models import Turn
from tests.otel.spans import (
    agent,
    as_json,
    chat,
    export,
    post,
    request,
    said,
    span,
    spans_of,
    store_values,
    tool,
)
from tests.otel.stored import messages, omissions, record
from tests.support.world import Api

JSON, PROTOBUF = "application/json", "application/x-protobuf"
IN_CONVERSATION = {"gen_ai.conversation.id": "c1"}


def test_both_encodings_give_the_same_turn_and_answer_in_kind(world):
    store_values(world)
    structured = {"n": 2**62, "ok": False, "x": [1.5, "", float("inf")], "raw": b"\xff", "more": {}}
    sent = request(agent(), chat(), tool(args=structured, error="boom", dropped_attributes_count=1))
    with transaction.atomic():
        response = post(world.agent, sent.SerializeToString())
        assert (response["Content-Type"], response.content) == ("application/x-protobuf", b"")
        from_protobuf = record(world)
        transaction.set_rollback(True)

    body = as_json(sent) | {"futureField": 1}
    for one in spans_of(body):
        one |= {"traceId": one["traceId"].upper(), "alsoNew": {"a": []}}
    zipped = gzip.compress(json.dumps(body).encode())
    response = post(world.agent, zipped, f"{JSON}; charset=utf-8", **{"Content-Encoding": "gzip"})
    assert (response["Content-Type"], response.json()) == (JSON, {})
    assert record(world) == from_protobuf


def test_partial_success_counts_spans_and_names_the_cause(world):
    partial = export(
        world.agent,
        agent(),
        chat(2, tokens=(-1, 5)),
        tool(3, {"gen_ai.tool.name": "a\0b"}),
        tool(4, args="[" * 300 + "]" * 300),
        chat(5, trace="00" * 16),
        chat(6),
        span(7, {"http.route": "/chat"}),
    )
    assert partial.rejected_spans == 1
    for cause in ("span 1: invalid_input: gen_ai.usage", "nested", "traceId"):
        assert cause in partial.error_message
    assert [call["name"] for call in record(world)["calls"]] == ["model-1", "ab", "find_order", "model-1"]
    assert omissions() == [("calls.args", "invalid", 1), ("calls.tokens", "invalid", 1)]
    assert world.source.refusals.get().count == 1


@pytest.mark.parametrize(
    "value",
    [{"stringValue": "\ud83d"}, {"doubleValue": float("nan")}, {"intValue": "many"}, {"stringValue": 7}],
)
def test_one_unreadable_json_span_refuses_no_other(world, value):
    body = as_json(request(agent(), chat()))
    spans_of(body)[1]["attributes"].append({"key": "gen_ai.tool.name", "value": value})
    response = post(world.agent, json.dumps(body), JSON)
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert record(world)["calls"] == []


def test_deeply_nested_exposure_is_left_out_of_its_turn(world):
    shown = {"niadra.exposure.id": "0" * 32, "niadra.exposure.items": "[" * 700 + "]" * 700}
    partial = export(world.agent, agent(), span(2, shown, name="niadra.exposure"))
    assert (partial.rejected_spans, omissions()) == (0, [("interactions", "invalid", 1)])
    assert "niadra.exposure.items" in partial.error_message


@pytest.mark.parametrize("in_json", [False, True])
@pytest.mark.one_database
def test_large_resource_cannot_be_multiplied_by_its_spans(world, in_json):
    sent = request(*(chat(number) for number in range(2, 70)), resource={"gen_ai.notes": "x" * 2**20})
    body = (json.dumps(as_json(sent)), JSON) if in_json else (sent.SerializeToString(),)
    response = post(world.agent, *body)
    assert response.status_code == 413
    assert b"resource attributes" in response.content


@pytest.mark.parametrize(("body", "content_type"), [(b"", "application/x-protobuf"), (b"{}", JSON)])
def test_empty_export_succeeds(world, body, content_type):
    assert post(world.agent, body, content_type).status_code == 200


def test_failures_are_a_status_in_the_encoding_of_the_request(world, monkeypatch):
    def failure(api, body, **headers):
        response = post(api, body, **headers)
        assert response["Content-Type"] == "application/x-protobuf"
        return response.status_code, Status.FromString(response.content).message.partition(":")[0]

    good = request(agent()).SerializeToString()
    assert failure(world.agent, b"\xff\xff") == (400, "invalid_input")
    assert failure(Api("nia_sk_unknown"), good) == (401, "unauthenticated")
    assert failure(world.key("context"), good) == (403, "scope_missing")
    bomb = gzip.compress(bytes(65 * 2**20))
    assert failure(world.agent, bomb, **{"Content-Encoding": "gzip"}) == (413, "too_large")
    assert failure(world.agent, request(*[span(2, {})] * 10_001).SerializeToString()) == (413, "too_large")
    with monkeypatch.context() as broken:
        broken.setattr("apps.otel.assembly.prepare", lambda *_: 1 / 0)
        assert failure(world.agent, good) == (503, "unavailable")
        assert post(world.agent, good)["Retry-After"] == "2"

    response = post(world.agent, b"{", JSON)
    assert response.status_code == 400 and "not valid JSON" in response.json()["message"]
    assert post(world.agent, good, "text/plain").status_code == 415
    world.configure("features", enabled=[])
    assert failure(world.agent, good) == (404, "not_found")
    assert not Turn.objects.exists()


def test_damaged_requests_never_fail_on_our_side(world):
    store_values(world)
    chance = random.Random(1)
    for number in range(300):
        trace = f"{number + 1:032x}"
        extra = {"enduser.id": "7", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Hi"}
        sent = request(agent(trace=trace), chat(2, extra, trace=trace), tool(trace=trace))
        as_text = number % 2
        body = bytearray(json.dumps(as_json(sent)).encode() if as_text else sent.SerializeToString())
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = (
                chance.choice(b'09-"[\\e') if as_text else chance.randrange(256)
            )
        response = post(world.agent, bytes(body), *[JSON] * as_text)
        assert response.status_code in (200, 400), bytes(body)


def test_null_in_json_is_an_unset_member(world):
    body = as_json(request(chat(2, {"llm.tags": []})))
    [one] = spans_of(body)
    one |= {"name": None, "endTimeUnixNano": None, "droppedAttributesCount": None, "status": {"code": None}}
    one["attributes"] += [
        {"key": "llm.tools", "value": {kind: {"values": None}}} for kind in ("arrayValue", "kvlistValue")
    ]
    one["events"] = [{"name": None, "timeUnixNano": None}]
    body["resourceSpans"] += [{"scopeSpans": None}, {"scopeSpans": [{"spans": None}]}]
    for sent in (body, {"resourceSpans": None}):
        response = post(world.agent, json.dumps(sent), JSON)
        assert (response.status_code, response.json()) == (200, {})
    assert Turn.objects.get().tokens_in == 1000


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/v1/otel/v1/logs"])
@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b"\x0a\x00" * 2**22, PROTOBUF),
        (b'{"resourceSpans":[%b{}],"resourceLogs":[]}' % (b"{}," * 2**21), JSON),
        (b'{"resourceSpans":[%b{}],"resourceLogs":[%b{}]}' % ((b"{}," * 20_001,) * 2), JSON),
    ],
    ids=["protobuf", "json", "short json"],
)
@pytest.mark.one_database
def test_flood_of_empty_resources_is_refused(world, path, body, content_type):
    assert world.agent.client.generic("POST", path, body, content_type).status_code == 413


@pytest.mark.one_database
def test_span_of_millions_of_empty_values_is_refused_before_it_is_parsed(world):
    hollow = chat()
    hollow.attributes.add(key="list").value.array_value.MergeFromString(b"\x0a\x00" * 2**20)
    assert post(world.agent, request(hollow).SerializeToString()).status_code == 413


@pytest.mark.parametrize("history", [["x" * 33_000], [f"message {number}" for number in range(41)]])
def test_largest_default_batch_is_stored(world, history):
    # One trace for each 16 calls, and one conversation, keep the test quick.
    spans = [
        chat(2 + n, said(history, ["ok"]) | IN_CONVERSATION, trace=f"{n // 16 + 1:032x}") for n in range(512)
    ]
    assert export(world.agent, *spans).error_message == ""
    assert sum(Turn.objects.values_list("model_calls", flat=True)) == 512
    assert len(messages()) == len(history) + 1

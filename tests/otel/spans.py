"""Spans as an exporter would write them, in either encoding."""

import json
import time
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

PATH = "/v1/otel/v1/traces"
TRACE = "ab" * 16
TURN = f"otel-{TRACE}"
START = (int(time.time()) - 600) * 10**9


def any_value(value):
    if isinstance(value, dict):
        return {"kvlist_value": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"array_value": {"values": [any_value(item) for item in value]}}
    kinds = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return {f"{kinds[type(value)]}_value": value}


def pairs(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


def span(number, attributes, *, parent=1, trace=TRACE, at=None, lasts=100, error=None, **members):
    """Span 1 is the root. `at` and `lasts` are milliseconds."""
    start = START + (number if at is None else at) * 10**6
    return Span(
        trace_id=bytes.fromhex(trace),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent and number != 1 else b"",
        start_time_unix_nano=start,
        end_time_unix_nano=start + lasts * 10**6,
        attributes=pairs(attributes),
        status={"code": 2, "message": error} if error else None,
        **members,
    )


def agent(number=1, extra=None, *, conversation="conversation-1", **members):
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "gen_ai.conversation.id": conversation,
    }
    return span(number, attributes | (extra or {}), **{"lasts": 2000} | members)


def chat(number=2, extra=None, *, tokens=(1000, 50), **members):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model-1"}
    if tokens:
        attributes |= {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
    return span(number, attributes | (extra or {}), **members)


def tool(number=3, extra=None, *, args='{"order": "1042"}', result='{"status": "shipped"}', **members):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "find_order",
        "gen_ai.tool.call.arguments": args,
        "gen_ai.tool.call.result": result,
    }
    return span(number, attributes | (extra or {}), **members)


def said(inputs, outputs=()):
    """Inputs take turns, the customer first."""

    def as_json(messages):
        return json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in messages]
        )

    return {
        "gen_ai.input.messages": as_json(
            (["user", "assistant"][n % 2], text) for n, text in enumerate(inputs)
        ),
        "gen_ai.output.messages": as_json(("assistant", text) for text in outputs),
    }


def request(*spans, resource=None, producer=""):
    resource = {"service.name": "shop", "service.version": "1.2"} if resource is None else resource
    group = {
        "resource": {"attributes": pairs(resource)},
        "scope_spans": [{"scope": {"name": producer}, "spans": spans}],
    }
    return ExportTraceServiceRequest(resource_spans=[group])


def as_json(message):
    body = MessageToDict(message, use_integers_for_enums=True)
    for one in spans_of(body):
        for name in {"traceId", "spanId", "parentSpanId"} & set(one):
            one[name] = b64decode(one[name]).hex()
    return body


def spans_of(body):
    return body["resourceSpans"][0]["scopeSpans"][0]["spans"]


def post(api, body, content_type="application/x-protobuf", **headers):
    return api.client.generic("POST", PATH, body, content_type, headers=headers, CONTENT_TYPE=content_type)


def export(api, *spans, **options):
    """Returns the answer's partial success."""
    response = post(api, request(*spans, **options).SerializeToString())
    assert response.status_code == 200, response.content
    return ExportTraceServiceResponse.FromString(response.content).partial_success


def store_values(world):
    world.configure("recording", sources=[{"source_id": str(world.source.id), "content_mode": "stored"}])

"""The real exporter, and a real instrumentation library in front of a model server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from niadra.turns.otel import NiadraBaggageSpanProcessor
from openai import BadRequestError, OpenAI
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.util.genai.handler import TelemetryHandler
from opentelemetry.util.genai.types import InputMessage, OutputMessage, Text

from apps.otel import assembly
from apps.turns.models import DailyTotal, Turn
from tests.otel.spans import store_values
from tests.otel.stored import messages, record, view
from tests.support.agents import BUILD, sdk_client
from tests.support.records import CARD

AGENT = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.agent.name": "support",
    "gen_ai.conversation.id": "c1",
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        known = asked["model"] == "model-1"
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": "Shipped."},
        }
        usage = {"prompt_tokens": 1000, "completion_tokens": 40, "total_tokens": 1040}
        answer = {
            "id": "r1",
            "object": "chat.completion",
            "model": "model-1-0613",
            "choices": [choice],
            "usage": usage,
        }
        body = json.dumps(answer if known else {"error": {"message": "No such model"}}).encode()
        self.send_response(200 if known else 400)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="unused", max_retries=0)
        server.shutdown()


@pytest.fixture
def provider(live_world, monkeypatch):
    """The two variables that the manual gives. The exporter reads them when it is made."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", live_world.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{live_world.agent.credential}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "90")
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    yield provider
    provider.shutdown()


def turn_id_of(span):
    return f"otel-{span.get_span_context().trace_id:032x}"


def test_exporter_retries_our_failure_and_nothing_is_counted_twice(live_world, provider, monkeypatch):
    def fail_once(*_):
        monkeypatch.setattr(assembly, "prepare", prepare)
        raise RuntimeError

    prepare = assembly.prepare
    monkeypatch.setattr(assembly, "prepare", fail_once)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", "gzip")
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("invoke_agent", attributes=AGENT) as root:
        tracer.start_span(
            "tool", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}
        ).end()
    assert provider.force_flush(90_000)
    assert assembly.prepare is prepare
    assert [call["name"] for call in record(live_world, turn_id_of(root))["calls"]] == ["find"]
    assert DailyTotal.objects.get().turns == 1


@pytest.mark.parametrize("latest_conventions", [False, True])
def test_instrumented_openai_client(live_world, provider, model, monkeypatch, latest_conventions):
    instrumentor = OpenAIInstrumentor()
    store_values(live_world)
    if latest_conventions:
        monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental")
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "span_only")
    # Each span is a request of its own, the root last.
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    instrumentor.instrument(tracer_provider=provider)
    question = [{"role": "system", "content": "Be kind"}, {"role": "user", "content": f"My card is {CARD}"}]
    try:
        with provider.get_tracer("test").start_as_current_span("invoke_agent", attributes=AGENT) as root:
            model.chat.completions.create(model="model-1", messages=question)
            with pytest.raises(BadRequestError):
                model.chat.completions.create(model="model-0", messages=question)
    finally:
        instrumentor.uninstrument()

    served = view(live_world, turn_id_of(root))
    turn = served["record"]
    assert (turn["agent"]["name"], turn["conversation_id"], served["tier"]) == ("support", "c1", "kept")
    assert [(call["name"], call["status"], call.get("tokens")) for call in turn["calls"]] == [
        ("model-1-0613", "ok", {"in": 1000, "out": 40, "cached": 0}),
        ("model-0", "error", None),
    ]
    talk = [("c1", "customer", "My card is [withheld:card ****1111]"), ("c1", "ai_agent", "Shipped.")]
    assert messages() == (talk if latest_conventions else [])


def test_agent_traced_with_the_genai_utilities(live_world, provider, model, monkeypatch):
    store_values(live_world)
    monkeypatch.setenv("OTEL_SEMCONV_STABILITY_OPT_IN", "gen_ai_latest_experimental")
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "span_only")
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    handler, question = TelemetryHandler(tracer_provider=provider), f"My card is {CARD}"
    with provider.get_tracer("test").start_as_current_span("invoke_agent", attributes=AGENT) as root:
        with handler.inference("openai", request_model="model-1") as call:
            answer = model.chat.completions.create(
                model="model-1", messages=[{"role": "user", "content": question}]
            )
            call.input_messages = [InputMessage("user", [Text(question)])]
            call.output_messages = [
                OutputMessage("assistant", [Text(answer.choices[0].message.content)], "stop")
            ]
            call.input_tokens, call.output_tokens = answer.usage.prompt_tokens, answer.usage.completion_tokens
        with handler.tool("find_order") as call:
            call.arguments, call.tool_result = {"order": 1042}, "shipped"

    turn = record(live_world, turn_id_of(root))
    model_call, tool_call = turn["calls"]
    assert (model_call["name"], model_call["tokens"]["in"], tool_call["name"]) == (
        "model-1",
        1000,
        "find_order",
    )
    assert turn["blobs"][tool_call["args"]]["content"] == {"order": 1042}
    assert messages() == [
        ("c1", "customer", "My card is [withheld:card ****1111]"),
        ("c1", "ai_agent", "Shipped."),
    ]


def test_messages_in_log_records_reach_their_span_which_comes_after_them(live_world, provider):
    store_values(live_world)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    logs = LoggerProvider()
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter()))
    emit = logs.get_logger("test").emit
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model-1", "session.id": "c1"}
    with provider.get_tracer("test").start_as_current_span("chat", attributes=call) as span:
        for role, text in (("user", "yes"), ("assistant", "Sure?"), ("user", "yes")):
            emit(event_name=f"gen_ai.{role}.message", body={"content": text})
        emit(event_name="gen_ai.choice", body={"message": {"content": "Done"}})
        emit(body="An ordinary line of the log")
    logs.shutdown()
    assert [call["name"] for call in record(live_world, turn_id_of(span))["calls"]] == ["model-1"]
    assert [(place, text) for place, _role, text in messages()] == [
        ("c1", text) for text in ("yes", "Sure?", "yes", "Done")
    ]


def test_agent_with_both_the_sdk_and_spans_has_one_gold_turn(live_world, provider):
    provider.add_span_processor(NiadraBaggageSpanProcessor())
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    with sdk_client(live_world.agent.credential, live_world.url) as client:
        with client.turns.open(conversation_id="c1", agent="support", build=BUILD) as frame:
            provider.get_tracer("test").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
            assert record(live_world, frame.turn_id)["fidelity"] == "bronze"
        assert client.flush(60)
    assert Turn.objects.get().cohort.fidelity == "gold"

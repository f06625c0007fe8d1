"""OpenTelemetry's `gen_ai.evaluation.result`."""

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from apps.otel.models import EvaluatedSpan, UnusedSpans
from apps.turns.models import Turn
from tests.otel.spans import START, TRACE, TURN, agent, chat, export, pairs, said
from tests.scores.support import given, kept, listed, run_jobs, totals
from tests.support.privacy import after
from tests.support.records import CARD

EVENT = "gen_ai.evaluation.result"


def result(name="Relevance", value=None, label=None, explanation=None, **others):
    own = {"name": name, "score.value": value, "score.label": label, "explanation": explanation}
    return {f"gen_ai.evaluation.{key}": cell for key, cell in own.items() if cell is not None} | others


def event(**members):
    return {"name": EVENT, "time_unix_nano": START, "attributes": pairs(result(**members))}


def log(api, span=None, trace_id=TRACE, **members):
    ids = {"trace_id": bytes.fromhex(trace_id), "span_id": span.to_bytes(8)} if span else {}
    record = {"event_name": EVENT, "time_unix_nano": START, "attributes": pairs(result(**members)), **ids}
    body = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [record]}]}])
    response = api.client.generic("POST", "/v1/logs", body.SerializeToString(), "application/x-protobuf")
    return ExportLogsServiceResponse.FromString(response.content).partial_success


def judged(world):
    run_jobs()
    return {one["name"]: one["turn_id"] for one in listed(world) if not one["waiting"]}


def test_real_exporters_send_span_events_and_log_records(live_world):
    headers = {"Authorization": f"Bearer {live_world.agent.credential}"}
    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(
        SimpleSpanProcessor(OTLPSpanExporter(f"{live_world.url}/v1/traces", headers=headers))
    )
    logs.add_log_record_processor(
        SimpleLogRecordProcessor(OTLPLogExporter(f"{live_world.url}/v1/logs", headers=headers))
    )
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model-1"}
    with spans.get_tracer("agent").start_as_current_span("chat", attributes=call) as span:
        span.add_event(EVENT, result(value=4))
        logs.get_logger("app").emit(event_name=EVENT, attributes=result("feedback", -1.0))
    spans.shutdown()
    logs.shutdown()

    turn_id = f"otel-{trace.format_trace_id(span.get_span_context().trace_id)}"
    assert judged(live_world) == {"Relevance": turn_id, "feedback": turn_id}
    assert kept() == {turn_id} and not UnusedSpans.objects.exists()


def test_each_finds_the_turn_of_its_span_or_response_and_is_stored_once(world):
    second = f"{TURN}-{4:016x}"
    spans = (
        agent(2, at=0),
        chat(3, parent=2, at=1, events=[event(name="first", value=1)]),
        agent(4, at=3000),
        chat(5, {"gen_ai.response.id": "r5"}, parent=4, at=3001),
    )
    for _again in range(2):
        log(world.agent, 5, name="by span", label="fail")
        log(world.agent, name="by response", value=1, **{"gen_ai.response.id": "r5"})
        log(world.agent, 9, "cd" * 16, name="from the judge's span", value=1, **{"gen_ai.response.id": "r5"})
        log(world.agent, name="of nothing", value=1, **{"gen_ai.response.id": "r6"})
        run_jobs()
        export(world.agent, *spans)
        export(world.agent, chat(9, trace="cd" * 16, parent=None))
    expected = {"first": TURN, "by span": second, "by response": second, "from the judge's span": second}
    assert judged(world) == expected
    assert totals() == (5, 1)
    with after(days=8):
        run_jobs()
    assert not EvaluatedSpan.objects.exists()


def test_evaluation_follows_its_span_to_the_right_turn_and_agent(world):
    export(world.agent, chat(5, parent=4, at=3001, events=[event(value=1)]))
    assert judged(world) == {"Relevance": TURN}
    export(
        world.agent,
        agent(2, at=0),
        chat(3, parent=2, at=1),
        agent(4, {"gen_ai.agent.name": "support"}, at=3000),
    )
    with after(minutes=11):
        assert judged(world) == {"Relevance": f"{TURN}-{4:016x}"}
    assert totals(cohort__agent="support") == totals() == (1, 0)


def test_score_survives_when_its_turn_turns_out_to_be_part_of_another(world):
    call = said(["Hello"], ["Hi"]) | {"gen_ai.response.id": "r1"}
    export(world.agent, agent(2, at=0), agent(4, at=3000), chat(5, call, parent=4, at=3001))
    given(world.agent, {"turn_id": f"{TURN}-{4:016x}"}, value=1)
    export(world.agent, agent(1, at=-1, lasts=9000))
    assert Turn.objects.count() == 1
    assert judged(world) == {"feedback": TURN}


@pytest.mark.parametrize("prompts", [False, True])
def test_explanation_is_kept_only_where_prompts_are(world, prompts):
    entry = {"source_id": str(world.source.id), "content_mode": "stored", "prompts": prompts}
    world.configure("recording", sources=[entry])
    export(world.agent, chat(events=[event(value=1, explanation=f"It said {CARD}. " + "Long. " * 5000)]))
    run_jobs()
    [comment] = [one["comment"] for one in listed(world)]
    assert (comment.startswith("It said") and CARD not in comment) if prompts else comment is None


def test_unusable_evaluation_is_reported_and_its_span_is_kept(world):
    answer = export(world.agent, chat(events=[event(value=float("nan")), event(name="fine", value="0.5")]))
    assert not answer.rejected_spans and "value" in answer.error_message
    for members, cause in [
        ({"value": 1}, "needs the span"),
        ({"span": 2, "error.type": "timeout"}, "failed evaluation"),
        ({"span": 2, "name": "", "value": 1}, "name: required"),
    ]:
        answer = log(world.agent, **members)
        assert answer.rejected_log_records == 1 and cause in answer.error_message
    assert judged(world) == {"fine": TURN}


def test_json_record_needs_no_event_name_and_a_broken_one_is_reported(world):
    def record(name):
        sent = result(name, label="curt") | {"niadra.turn.id": "t1"}
        return {"attributes": [{"key": key, "value": {"stringValue": text}} for key, text in sent.items()]}

    records = [record("tone"), record("tone \ud83d"), record("style") | {"traceId": "\0" * 32}]
    response = world.agent.post("/v1/logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]})
    assert int(response.json()["partialSuccess"]["rejectedLogRecords"]) == 2
    assert [(one["turn_id"], one["name"]) for one in listed(world)] == [("t1", "tone")]

"""Holds the conversation in one framework, under one instrumentation: `run <instrumentation> <framework>`.

Each instrumentation is set up as its own manual says, and returns the context in which a message is answered.
"""

import os
import sys
from contextlib import contextmanager, nullcontext
from importlib import import_module

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.otel.producers import agents
from tests.otel.producers.shop import CONVERSATION, CUSTOMER, QUESTIONS

OPENINFERENCE = {
    "langgraph": ("langchain", "LangChainInstrumentor"),
    "openai_client": ("openai", "OpenAIInstrumentor"),
    "anthropic_client": ("anthropic", "AnthropicInstrumentor"),
    "openai_agents": ("openai_agents", "OpenAIAgentsInstrumentor"),
    "llama_index": ("llama_index", "LlamaIndexInstrumentor"),
}


def export_spans():
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def export_logs():
    from opentelemetry._logs import set_logger_provider
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import BatchLogRecordProcessor

    provider = LoggerProvider()
    provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    set_logger_provider(provider)


def web_request():
    attributes = {"session.id": CONVERSATION, "user.id": CUSTOMER}
    return trace.get_tracer("web").start_as_current_span("POST /chat", attributes=attributes)


def genai_logs(_framework):
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    export_spans()
    export_logs()
    OpenAIInstrumentor().instrument()
    return web_request


def genai_attributes(framework, where="span_only"):
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = where
    return genai_logs(framework)


def genai_details(framework):
    return genai_attributes(framework, "event_only")


def openinference(framework):
    from openinference.instrumentation import using_attributes

    export_spans()
    module, instrumentor = OPENINFERENCE[framework]
    getattr(import_module(f"openinference.instrumentation.{module}"), instrumentor)().instrument()
    return lambda: using_attributes(session_id=CONVERSATION, user_id=CUSTOMER)


def openinference_twice(framework):
    """The framework and the model's client are both instrumented, and their spans are in separate traces."""
    from openinference.instrumentation.openai import OpenAIInstrumentor

    context = openinference(framework)
    OpenAIInstrumentor().instrument()
    return context


def openllmetry(framework):
    from traceloop.sdk import Traceloop

    if framework == "openai_agents":
        # Or the framework would also send its traces to its vendor.
        import_module("agents").set_trace_processors([])
    Traceloop.init(app_name="shop", api_endpoint=os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])

    @contextmanager
    def customer():
        Traceloop.set_association_properties({"session_id": CONVERSATION, "user_id": CUSTOMER})
        yield

    return customer


def pydantic_ai(_framework):
    from pydantic_ai import Agent

    export_spans()
    Agent.instrument_all()
    return web_request


def adk(_framework):
    export_spans()
    export_logs()
    return nullcontext


def adk_content(framework):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_AND_EVENT"
    return adk(framework)


def adk_legacy(framework):
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
    return adk(framework)


if __name__ == "__main__":
    instrumentation, framework = sys.argv[1:]
    context = globals()[instrumentation](framework)
    answer = getattr(agents, framework)()
    for question in QUESTIONS:
        with context():
            answer(question)

"""OpenLLMetry, Traceloop's instrumentations. Their model calls follow the GenAI conventions."""

from msgspec import UNSET

from apps.otel.dialects import langchain
from apps.otel.dialects.activity import Activity, Role
from apps.otel.dialects.attributes import as_dict, as_list, document, first, numbered, read_metadata
from apps.otel.spans import Span

_PROPERTIES = "traceloop.association.properties."
MARKS = (
    "traceloop.span.kind",
    "traceloop.workflow.name",
    "llm.request.type",
    *(
        _PROPERTIES + name
        for name in ("session_id", "conversation_id", "thread_id", "user_id", "customer_id")
    ),
)

_ROLES: dict[str, Role] = {"agent": "agent", "tool": "tool"}
_OPERATIONS = {"embedding": "embeddings", "rerank": "rerank"}


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    kind, entity = attributes.get("traceloop.span.kind"), attributes.get("traceloop.entity.name")
    read_metadata(activity, attributes, _PROPERTIES)
    if attributes.get("gen_ai.operation.name") == "vector_db_retrieve":
        _read_retrieval(span, activity)
    elif span.producer.endswith("llamaindex") and not activity.role:
        _read_llama_index(span, activity)
    elif kind and not activity.role:
        activity.role = _ROLES.get(str(kind), "step")

    if activity.role == "agent":
        activity.agent = activity.agent or (entity if kind == "agent" else None)
    elif activity.role == "tool":
        _read_tool(span, activity)
    elif activity.role == "model":
        activity.operation = _OPERATIONS.get(str(attributes.get("llm.request.type")), activity.operation)
        activity.tools = activity.tools or numbered(attributes, "llm.request.functions.")


def _read_tool(span: Span, activity: Activity) -> None:
    """Arguments and results come wrapped in everything else that the instrumented function was given."""
    attributes = span.attributes
    activity.name = activity.name or attributes.get("traceloop.entity.name")
    if activity.arguments is UNSET:
        activity.arguments = attributes.get("traceloop.entity.input", UNSET)
    if activity.result is UNSET:
        activity.result = attributes.get("traceloop.entity.output", UNSET)

    given, returned = as_dict(activity.arguments), as_dict(activity.result)
    if "input_str" in given:
        activity.arguments = first(given, "inputs", "input_str")
        activity.call_id = activity.call_id or as_dict(given.get("kwargs")).get("tool_call_id")
    elif given.keys() == {"args", "kwargs"} and not given["args"]:
        activity.arguments = given["kwargs"]
    if returned.keys() == {"output", "kwargs"}:
        activity.result = returned["output"]
        langchain.unwrap_tool_message(activity)


def _read_llama_index(span: Span, activity: Activity) -> None:
    """Every method of LlamaIndex's is a task, and only what it takes and returns shows what it did."""
    attributes = span.attributes
    given, returned = (attributes.get(f"traceloop.entity.{side}") for side in ("input", "output"))
    activity.role = "step"
    if "tool.name" in attributes:
        result = as_dict(returned)
        output = as_dict(result.get("tool_output"))
        activity.role, activity.name, activity.call_id = (
            "tool",
            attributes["tool.name"],
            result.get("tool_id"),
        )
        texts = [as_dict(block).get("text") for block in as_list(output.get("blocks"))]
        activity.arguments = attributes.get("tool.arguments", {})
        activity.result = texts[0] if len(texts) == 1 else output.get("raw_output")
        activity.failure = str(activity.result) if output.get("is_error") else None
    elif span.name == "run.task" or span.name.endswith(("Agent.workflow", "AgentWorkflow.workflow")):
        activity.role = "agent"
        activity.agent = as_dict(as_dict(returned).get("result")).get("current_agent_name")
    elif str(given).startswith('{"str_or_query_bundle"') and str(returned).startswith("["):
        query = as_dict(given).get("str_or_query_bundle")
        activity.role, activity.name = "retrieval", span.name.removesuffix(".task")
        activity.arguments = {"query": as_dict(query).get("query_str", query)}
        scored = [(as_dict(item.get("node")), item.get("score")) for item in map(as_dict, as_list(returned))]
        activity.result = [
            document(node.get("id_"), node.get("text"), score, node.get("metadata")) for node, score in scored
        ]


def _read_retrieval(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    activity.role, activity.name = "retrieval", attributes.get("traceloop.entity.name")
    if query := as_dict(attributes.get("traceloop.entity.input")).get("query"):
        activity.arguments = {"query": query}
    if found := as_dict(attributes.get("traceloop.entity.output")):
        activity.result = [
            document(item.get("id"), item.get("page_content"), metadata=item.get("metadata"))
            for item in map(as_dict, as_list(found.get("documents")))
        ]

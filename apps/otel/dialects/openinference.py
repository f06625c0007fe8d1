"""OpenInference, the conventions of Arize's instrumentations."""

import re
from typing import Any

from msgspec import UNSET

from apps.otel.dialects import chat, langchain
from apps.otel.dialects.activity import Activity, Message, Role
from apps.otel.dialects.attributes import as_dict, document, first, numbered, read_metadata
from apps.otel.spans import Attributes, Span

MARKS = ("openinference.span.kind", "llm.input_messages.0.message.role", "llm.output_messages.0.message.role")

_ROLES: dict[str, Role] = {
    "LLM": "model",
    "EMBEDDING": "model",
    "RERANKER": "model",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "AGENT": "agent",
}
_OPERATIONS = {"EMBEDDING": "embeddings", "RERANKER": "rerank"}
_RESPONSE_ID = re.compile(r'"id": ?"((?:chatcmpl-|msg_|resp_)[^"]+)"')
_LLAMA_INDEX = "openinference.instrumentation.llama_index"
_LLAMA_INDEX_STEPS = (
    "._retrieve",
    "._aretrieve",
    "_prepare_chat_with_tools",
    "_validate_chat_with_tools_response",
)


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    kind = str(attributes.get("openinference.span.kind", "LLM")).upper()
    if metadata := as_dict(attributes.get("metadata")):
        read_metadata(activity, metadata)
    activity.agent = attributes.get("agent.name") or metadata.get("lc_agent_name") or activity.agent
    activity.role = _role(span, activity, kind, metadata)
    if activity.role == "model":
        activity.operation = _OPERATIONS.get(kind, activity.operation)
        activity.detached = span.producer.endswith("langchain")
        _read_model(attributes, activity)
    elif activity.role == "tool":
        _read_tool(span, activity)
        activity.call_id = activity.call_id or metadata.get("lc_tool_call_id")
    elif activity.role == "retrieval":
        _read_retrieval(span, activity)
    elif activity.role == "agent" or not span.parent_id:
        _read_exchange(attributes, activity)


def _role(span: Span, activity: Activity, kind: str, metadata: Attributes) -> Role:
    if span.producer == _LLAMA_INDEX:
        # LlamaIndex has a span for each of a class's methods, and gives them all that class's kind.
        if span.name.endswith(_LLAMA_INDEX_STEPS):
            return "step"
        if span.name.endswith(("Agent.run", "AgentWorkflow.run")):
            return "agent"
    if "langgraph_node" in metadata or "lc_agent_name" in metadata:
        # A graph's span has its agent's name, and a node is given the kind AGENT if its name has that word.
        if span.name == metadata.get("lc_agent_name") != metadata.get("langgraph_node"):
            return "agent"
        if kind == "AGENT":
            return "step"
    if span.name == "LangGraph":
        return "agent"
    # OpenAI Agents gives this kind to the trace around its agents too.
    if kind == "AGENT" and span.producer.endswith("openai_agents") and not activity.agent:
        return "step"
    if kind == "AGENT" and span.producer != _LLAMA_INDEX:
        activity.agent = activity.agent or span.name
    return _ROLES.get(kind, "step")


def _read_model(attributes: Attributes, activity: Activity) -> None:
    parameters = as_dict(first(attributes, "llm.invocation_parameters", "embedding.invocation_parameters"))
    names = ("llm.model_name", "embedding.model_name", "reranker.model_name")
    activity.name = first(attributes, *names) or activity.name
    # OpenAI Agents gives the members of the response as its parameters, so the model asked for is unknown.
    if "id" not in parameters:
        asked = attributes.get("llm.request.model_name") or first(parameters, "model", "model_name")
        activity.requested_model = asked or activity.requested_model
    if found := _RESPONSE_ID.search(str(attributes.get("output.value"))):
        activity.response_id = found[1]
    if "llm.token_count.prompt" in attributes or "llm.token_count.completion" in attributes:
        activity.input_tokens = attributes.get("llm.token_count.prompt")
        activity.output_tokens = attributes.get("llm.token_count.completion")
        activity.cache_read_tokens = attributes.get("llm.token_count.prompt_details.cache_read")
        activity.cache_write_tokens = attributes.get("llm.token_count.prompt_details.cache_write")
    listed = {
        key: value for key, value in attributes.items() if key.startswith(("llm.tools.", "llm.output_m"))
    }
    activity.tools = [
        tool.get("tool.json_schema") for tool in numbered(listed, "llm.tools.")
    ] or activity.tools
    messages = [_message(item, "user") for item in numbered(attributes, "llm.input_messages.")]
    output = [_message(item, "assistant") for item in numbered(listed, "llm.output_messages.")]
    activity.messages, activity.output = messages or activity.messages, output or activity.output


def _message(item: Attributes, role: str) -> Message:
    sent = {"role": item.get("message.role"), "content": item.get("message.content")}
    if sent["content"] is None or len(item) > 2:
        parts = [_part(part) for part in numbered(item, "message.contents.")]
        # Some instrumentations give the same text in both places.
        if len(parts) > 1 or sent["content"] is None:
            sent["content"] = parts or None
        sent["tool_call_id"] = item.get("message.tool_call_id")
        sent["tool_calls"] = [_tool_call(call) for call in numbered(item, "message.tool_calls.")]
    return chat.message(sent, role)


def _part(item: Attributes) -> dict[str, Any]:
    if "tool_call.function.name" in item:
        return _tool_call(item)
    return {key.removeprefix("message_content."): value for key, value in item.items()}


def _tool_call(item: Attributes) -> dict[str, Any]:
    return {
        "type": "tool_call",
        "id": item.get("tool_call.id"),
        "name": item.get("tool_call.function.name"),
        "arguments": item.get("tool_call.function.arguments"),
    }


def _read_tool(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    activity.name = attributes.get("tool.name") or activity.name or span.name
    activity.call_id = first(attributes, "tool.id", "tool_call.id") or activity.call_id
    activity.arguments = attributes.get("input.value", activity.arguments)
    activity.result = attributes.get("output.value", activity.result)
    if span.producer == _LLAMA_INDEX:
        activity.arguments = as_dict(activity.arguments).get("kwargs", activity.arguments)
        activity.result = as_dict(activity.result).get("raw_output", activity.result)
    langchain.unwrap_tool_message(activity)


def _read_retrieval(span: Span, activity: Activity) -> None:
    activity.name = span.name
    activity.arguments = {"query": query} if (query := span.attributes.get("input.value")) else UNSET
    activity.result = [
        document(*(item.get(f"document.{member}") for member in ("id", "content", "score", "metadata")))
        for item in numbered(span.attributes, "retrieval.documents.")
    ]


def _read_exchange(attributes: Attributes, activity: Activity) -> None:
    """A chain that takes and returns plain text, such as a query engine, has the customer's own words.

    Its model calls have them only inside a template.
    """
    texts = [attributes.get(f"{side}.value") for side in ("input", "output")]
    if all(type(text) is str and not text.startswith(("{", "[")) for text in texts):
        activity.messages = [chat.text_message("user", texts[0])]
        activity.output = [chat.text_message("assistant", texts[1])]

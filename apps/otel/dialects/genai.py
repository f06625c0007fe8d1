"""OpenTelemetry's GenAI conventions, with content in attributes, in span events or in log records.

The conventions have renamed much, and instrumentations still send every earlier spelling.
"""

from typing import Any

from msgspec import UNSET

from apps.otel.dialects import chat
from apps.otel.dialects.activity import CHAT, MODEL_OPERATIONS, Activity, Role
from apps.otel.dialects.attributes import as_dict, as_list, document, first, numbered, parsed
from apps.otel.spans import Attributes, Event, Span

_ROLES: dict[str, Role] = {
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "invoke_agent": "agent",
    "invoke_workflow": "workflow",
    "create_agent": "step",
    "plan": "step",
    # These are not in the conventions, but OpenLLMetry and the Vercel AI SDK use them.
    "execute_task": "step",
    "handoff": "step",
    "agent_step": "step",
}
_CHAT_OPERATIONS = ("chat", "generate_content", "text_completion", "completion")
_USAGE = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_MODELS = ("gen_ai.response.model", "gen_ai.request.model")
_MESSAGES = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion")
_NUMBERED_MESSAGES = ("gen_ai.prompt.0.content", "gen_ai.completion.0.content")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE_EVENT = "gen_ai.choice"
# These hold the attributes that the span would otherwise have.
_CONTENT_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)


def translate(span: Span) -> Activity:
    attributes = span.attributes
    activity = Activity(_role(span), attributes.get("gen_ai.agent.name"))
    activity.conversation = first(attributes, "gen_ai.conversation.id", "session.id", "conversation.id")
    if activity.role in ("tool", "retrieval"):
        _read_tool(attributes, activity)
    elif activity.role not in (None, "step"):
        _read_content(span, activity)
    if activity.role == "model":
        _read_model(attributes, activity)
    return activity


def _role(span: Span) -> Role | None:
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    if span.logged:
        return "model" if _has_content(span.events[0]) else None
    if operation in _CHAT_OPERATIONS or operation in MODEL_OPERATIONS:
        return "model"
    if operation and (role := _ROLES.get(str(operation))):
        return role
    # Frameworks make up operations for their own steps. Such a span is a call only if it names a model.
    if (operation or "gen_ai.system" in attributes) and not attributes.keys().isdisjoint(_MODELS):
        return "model"
    # Tokens show a call too, as they did before the conventions had operations.
    if not attributes.keys().isdisjoint(_USAGE):
        return "model"
    if any(map(_has_content, span.events)) or not attributes.keys().isdisjoint(
        _MESSAGES + _NUMBERED_MESSAGES
    ):
        return "workflow"
    return "step" if operation else None


def _has_content(event: Event) -> bool:
    return event.name in _MESSAGE_EVENTS or event.name in _CONTENT_EVENTS or event.name == _CHOICE_EVENT


def _read_tool(attributes: Attributes, activity: Activity) -> None:
    activity.name = first(attributes, "gen_ai.tool.name", "gen_ai.data_source.id")
    activity.call_id = attributes.get("gen_ai.tool.call.id")
    activity.arguments = attributes.get("gen_ai.tool.call.arguments", UNSET)
    activity.result = attributes.get("gen_ai.tool.call.result", UNSET)
    if query := first(attributes, "gen_ai.retrieval.query.text", "gen_ai.retrieval.query"):
        activity.arguments = {"query": query}
    if sent := attributes.get("gen_ai.retrieval.documents"):
        activity.result = [_document(parsed(item)) for item in as_list(sent)] or sent


def _document(sent: Any) -> dict[str, Any]:
    if type(sent) is not dict:
        return document(None, sent)
    rest = {key: value for key, value in sent.items() if key not in ("id", "score", "content", "text")}
    metadata = rest.get("metadata") if len(rest) == 1 and "metadata" in rest else rest
    return document(sent.get("id"), first(sent, "content", "text"), sent.get("score"), metadata)


def _read_model(attributes: Attributes, activity: Activity) -> None:
    operation = attributes.get("gen_ai.operation.name", CHAT)
    activity.operation = CHAT if operation in _CHAT_OPERATIONS else str(operation)
    activity.name, activity.requested_model = map(attributes.get, _MODELS)
    activity.response_id = attributes.get("gen_ai.response.id")
    activity.input_tokens = first(attributes, *_USAGE)
    activity.output_tokens = first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    activity.cache_read_tokens = first(
        attributes, "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"
    )
    activity.cache_write_tokens = first(
        attributes,
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
    )


def _read_content(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    for event in span.events:
        if event.name in _CONTENT_EVENTS:
            attributes = as_dict(event.body) | event.attributes | attributes
    activity.tools = attributes.get("gen_ai.tool.definitions")
    for member, role, name, earlier_name in (
        ("messages", "user", "gen_ai.input.messages", "gen_ai.prompt"),
        ("output", "assistant", "gen_ai.output.messages", "gen_ai.completion"),
    ):
        sent = first(attributes, name, earlier_name) or _flattened(attributes, earlier_name)
        chat.read_messages(activity, member, sent or _from_events(span.events, member), role)
    chat.read_instructions(activity, attributes.get("gen_ai.system_instructions"))


def _flattened(attributes: Attributes, name: str) -> list[Attributes]:
    return [
        item | {"content": _parts_or_text(item.get("content")), "tool_calls": numbered(item, "tool_calls.")}
        for item in numbered(attributes, f"{name}.")
    ]


def _parts_or_text(content: Any) -> Any:
    """An attribute cannot hold a list of parts, so that is sent as JSON in place of the text."""
    parts = as_list(content)
    return (
        parts
        if parts and all(type(part) is dict and ("type" in part or "text" in part) for part in parts)
        else content
    )


def _has_arguments(message: Attributes) -> bool:
    return any(
        "arguments" in as_dict(as_dict(call).get("function")) for call in as_list(message.get("tool_calls"))
    )


def _from_events(events: list[Event], member: str) -> list[Attributes]:
    """An event's members are in its body if it is a log record, and otherwise in its attributes."""
    found = []
    for event in events:
        if event.name == _CHOICE_EVENT if member == "output" else event.name in _MESSAGE_EVENTS:
            sent = as_dict(event.body or event.attributes.get("gen_ai.event.content")) or event.attributes
            sent = as_dict(sent.get("message")) or sent
            content = first(sent, "content", "message")
            # Unless it is told to capture content, an instrumentation sends the events without it.
            if content == "<elided>" or (content is None and not _has_arguments(sent)):
                continue
            # Google's libraries nest a whole message in `content`.
            nested = (
                content
                if type(content) is dict and "parts" in content
                else {"content": _parts_or_text(content)}
            )
            found.append({"role": _MESSAGE_EVENTS.get(event.name)} | sent | nested)
    return found

"""Google's Agent Development Kit. Its first telemetry schema keeps content in attributes of its own."""

from msgspec import UNSET

from apps.otel.dialects import chat
from apps.otel.dialects.activity import Activity
from apps.otel.dialects.attributes import as_dict, as_list
from apps.otel.spans import Attributes, Span

_PREFIX = "gcp.vertex.agent."
MARKS = (f"{_PREFIX}event_id", f"{_PREFIX}invocation_id", f"{_PREFIX}tool_call_args")

# What an attribute holds in place of content that is not captured.
_NO_CONTENT = ("{}", "N/A", None)


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    activity.conversation = activity.conversation or attributes.get(f"{_PREFIX}session_id")
    if activity.role == "tool":
        _read_tool(span, activity)
    elif activity.role == "model" and not activity.messages:
        _read_model(attributes, activity)
    # After a transfer, what the earlier agent did is told to the next one in the user's name.
    for message in activity.messages:
        if message["role"] == "user" and chat.text_of(message).startswith("For context:"):
            message["role"] = "tool"


def _read_tool(span: Span, activity: Activity) -> None:
    # Parallel calls each have a span, and then one more is made for their merged results.
    if activity.name == "(merged tools)":
        activity.role = "step"
    for member, name in (("arguments", "tool_call_args"), ("result", "tool_response")):
        if getattr(activity, member) is UNSET and span.attributes.get(_PREFIX + name) not in _NO_CONTENT:
            setattr(activity, member, span.attributes[_PREFIX + name])
    # A tool reports failure by returning an `error`, and the span's status then says only TOOL_ERROR.
    if span.failed and (error := as_dict(activity.result).get("error")):
        activity.failure = str(error)


def _read_model(attributes: Attributes, activity: Activity) -> None:
    request, response = (as_dict(attributes.get(_PREFIX + name)) for name in ("llm_request", "llm_response"))
    config = as_dict(request.get("config"))
    chat.read_messages(activity, "messages", request.get("contents"), "user")
    chat.read_instructions(activity, config.get("system_instruction"))
    if content := as_dict(response.get("content")):
        activity.output = [chat.message(content, "assistant")]
    groups = [as_dict(group).get("function_declarations") for group in as_list(config.get("tools"))]
    activity.tools = activity.tools or [tool for group in groups for tool in as_list(group)]

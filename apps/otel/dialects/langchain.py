"""LangChain's own objects, which both OpenInference and OpenLLMetry put in spans as JSON."""

from apps.otel.dialects.activity import Activity
from apps.otel.dialects.attributes import as_dict, first


def unwrap_tool_message(activity: Activity) -> None:
    """A tool that an agent calls returns its result inside a `ToolMessage`, with ids that change every time."""
    sent = as_dict(activity.result)
    message = as_dict(first(sent, "data", "kwargs")) or sent
    if message.get("type") == "tool" and "tool_call_id" in message:
        activity.call_id, activity.result = message["tool_call_id"], message.get("content")
        if message.get("status") == "error":
            activity.failure = str(activity.result)

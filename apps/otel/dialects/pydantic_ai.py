"""Pydantic AI, which follows the GenAI conventions with a few additions."""

import re

from msgspec import UNSET

from apps.otel.dialects import chat
from apps.otel.dialects.activity import Activity
from apps.otel.dialects.attributes import first
from apps.otel.spans import Span

MARKS = ("logfire.json_schema", "pydantic_ai.root_conversation_id")

_RETRY_PROMPT_ENDING = "\n\nFix the errors and try again."
# A run that is given no conversation id makes up one of these.
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    # A sub-agent makes up a conversation id of its own.
    activity.conversation = attributes.get("pydantic_ai.root_conversation_id", activity.conversation)
    if _UUID_7.fullmatch(str(activity.conversation)):
        given = first(attributes, "session.id", "conversation.id")
        activity.conversation, activity.conversation_is_made_up = given or activity.conversation, not given
    # Version 2 of its instrumentation, the default in Pydantic AI 1, gives only model calls an operation.
    if not activity.role and "agent_name" in attributes:
        activity.role, activity.agent = "agent", activity.agent or attributes["agent_name"]
    elif not activity.role and "gen_ai.tool.name" in attributes:
        activity.role, activity.name = "tool", attributes["gen_ai.tool.name"]
        activity.call_id = attributes.get("gen_ai.tool.call.id")
        activity.arguments = attributes.get("tool_arguments", UNSET)
        activity.result = attributes.get("tool_response", UNSET)
    # When an answer fails validation, the framework asks for another in the user's name.
    for message in activity.messages:
        if message["role"] == "user" and chat.text_of(message).endswith(_RETRY_PROMPT_ENDING):
            message["role"] = "tool"

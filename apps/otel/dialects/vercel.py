"""The Vercel AI SDK. Version 6 has attributes of its own, and version 7 follows the GenAI conventions."""

from msgspec import UNSET

from apps.otel.dialects import chat
from apps.otel.dialects.activity import Activity
from apps.otel.dialects.attributes import as_list, first, read_metadata
from apps.otel.spans import Attributes, Span

_CONTEXT = "ai.settings.context."
MARKS = (
    "ai.operationId",
    *(
        _CONTEXT + name + end
        for name in ("session", "conversation", "thread", "user")
        for end in ("Id", "_id")
    ),
)

_AGENTS = ("generateText", "streamText", "generateObject", "streamObject")
# By the end of the operation's id. These are the spans around one request to a model's provider.
_OPERATIONS = {"doGenerate": "chat", "doStream": "chat", "doEmbed": "embeddings", "doRerank": "rerank"}


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    read_metadata(activity, attributes, "ai.telemetry.metadata.")
    read_metadata(activity, attributes, _CONTEXT)
    if "ai.operationId" not in attributes or "gen_ai.operation.name" in attributes:
        return
    activity.agent = attributes.get("ai.telemetry.functionId")
    operation = str(attributes["ai.operationId"]).rpartition(".")[2]
    if operation in _OPERATIONS:
        activity.role, activity.operation = "model", _OPERATIONS[operation]
        _read_model(attributes, activity)
    elif operation == "toolCall":
        activity.role = "tool"
        activity.name, activity.call_id = attributes.get("ai.toolCall.name"), attributes.get("ai.toolCall.id")
        activity.arguments = attributes.get("ai.toolCall.args", UNSET)
        activity.result = attributes.get("ai.toolCall.result", UNSET)
    else:
        activity.role = "agent" if operation in _AGENTS else "step"


def _read_model(attributes: Attributes, activity: Activity) -> None:
    activity.name = attributes.get("ai.response.model", activity.name)
    activity.requested_model = attributes.get("ai.model.id", activity.requested_model)
    usage = {key.removeprefix("ai.usage."): value for key, value in attributes.items() if "ai.usage." in key}
    if usage:
        activity.input_tokens = first(
            usage, "inputTokens", "promptTokens", "tokens", "gen_ai.usage.input_tokens"
        )
        activity.output_tokens = first(
            usage, "outputTokens", "completionTokens", "gen_ai.usage.output_tokens"
        )
        activity.cache_read_tokens = first(usage, "inputTokenDetails.cacheReadTokens", "cachedInputTokens")
        activity.cache_write_tokens = usage.get("inputTokenDetails.cacheWriteTokens")
    activity.tools = attributes.get("ai.prompt.tools")
    chat.read_messages(activity, "messages", attributes.get("ai.prompt.messages"), "user")

    reasoning = attributes.get("ai.response.reasoning")
    parts = [{"type": "reasoning", "content": reasoning}] if reasoning else []
    parts.append({"type": "text", "content": first(attributes, "ai.response.text", "ai.response.object")})
    answer = {
        "role": "assistant",
        "parts": parts,
        "tool_calls": as_list(attributes.get("ai.response.toolCalls")),
    }
    if (output := chat.message(answer))["parts"]:
        activity.output = [output]

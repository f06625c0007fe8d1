"""Voice frameworks, such as Pipecat and LiveKit Agents, trace a whole call, with a span for each exchange."""

from apps.otel.dialects import chat
from apps.otel.dialects.activity import Activity
from apps.otel.spans import Span

_EXCHANGE_NAMES = ("turn", "agent_turn")
_SPEECH_OPERATIONS = ("stt", "tts")


def translate(span: Span, activity: Activity) -> None:
    attributes = span.attributes
    if not activity.role and (span.name in _EXCHANGE_NAMES or "turn.number" in attributes):
        activity.role = "exchange"
    elif activity.operation in _SPEECH_OPERATIONS:
        # Speech is billed by length and not by token, and one answer can take many of these.
        activity.role = "step"
    elif activity.role == "model" and not activity.messages and "input" in attributes:
        chat.read_messages(activity, "messages", attributes["input"], "user")
        if not activity.output and "output" in attributes:
            activity.output = [chat.text_message("assistant", attributes["output"])]

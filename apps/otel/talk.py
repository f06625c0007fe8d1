"""What the customer and the agent said in a span, and a summary of it that has no text."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from apps.core.classified import Opaque, Text
from apps.core.crypto.vault import Vault
from apps.otel.dialects.activity import Message
from apps.otel.dialects.chat import Modality, media_of, text_of

LineRole = Literal["customer", "ai_agent", "system", "tool"]

MAX_LINES = 500
SPEAKERS = ("customer", "ai_agent")
# A summary only compares the few messages of one trace with each other, so part of each key is enough.
SHORT = 8
_RECENT = 12
_ROLES: dict[str, LineRole] = {"user": "customer", "assistant": "ai_agent", "system": "system"}
# A provider's id for a tool call is taken to be unique from this length on, which `call_0` is not.
_SHORTEST_UNIQUE_ID = 12


class Line(Struct, array_like=True, gc=False):
    """One message of a span."""

    role: LineRole
    # A keyed digest of the role, the text and how often the span has had both before. History that is sent
    # again has the same keys, and so is stored once.
    key: Opaque[str]
    # The key that it would have if it were said for the first time.
    words: Opaque[str]
    time: int
    is_output: bool
    length: int
    # Never stored with a part.
    text: Text[str] = ""
    # The kind of file that came with it.
    media: Modality | None = None


class Talk(Struct, omit_defaults=True):
    """A summary without text, enough to tell which of the customer's messages a span answers.

    It refers to a message by its `Line.words`.
    """

    # The customer's last message, the one before it, and how many there are.
    question: Opaque[str] = ""
    previous: Opaque[str] = ""
    questions: int = 0
    question_length: int = 0
    instructions: Opaque[str] = ""
    history_length: int = 0
    # A tool's result follows the question, so an earlier call began the answer.
    follows_tool: bool = False
    # The whole key of what the agent said.
    answer: Opaque[str] = ""
    # The start of the keys of its last messages, by which they are found if they were not the customer's.
    recent: Opaque[list[str]] = []
    requests_tool: bool = False
    # The sentences that it passed to tools, any of which may become a sub-agent's question.
    delegates: Opaque[list[str]] = []
    # Stands for the first tool call made for the question, if that has a unique id.
    first_tool_call: Opaque[str] = ""

    @property
    def exchange(self) -> tuple[str, int]:
        """A key that all the calls that answer the same message have in common."""
        return self.question, self.questions


class Reader:
    """Reads the messages of one request. Each call repeats its history, so digests are remembered."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._keys: dict[tuple[str, int, str], str] = {}

    def key(self, role: str, occurrence: int, text: str) -> str:
        if not (key := self._keys.get((role, occurrence, text))):
            key = self._vault.keyed_digest("span message", f"{role} {occurrence} {text}").hex()
            self._keys[role, occurrence, text] = key
        return key

    def short(self, text: str, role: str = "other") -> str:
        return self.key(role, 1, text)[:SHORT]

    def response_key(self, response_id: object) -> str:
        return self.key("other", 1, str(response_id))[:16]

    def lines(self, messages: list[Message], output: list[Message], start: int, end: int) -> list[Line]:
        """Returns a line for each message. They are dated a microsecond apart, to keep their order."""
        lines: list[Line] = []
        seen: dict[str, int] = {}
        follows_tool = False
        for place, message in enumerate(messages + output, -len(messages)):
            text, media = text_of(message), media_of(message)
            # A file that a tool returned is passed to the model in the user's name.
            role = _ROLES.get(message["role"], "tool") if text or (media and not follows_tool) else "tool"
            follows_tool = message["role"] == "tool"
            time = max(start + 1000 * place, 0) if place < 0 else end + 1000 * place
            if role == "tool":
                lines.append(Line(role, "", "", time, place >= 0, 0))
                continue
            words = self.key(role, 1, text)
            seen[words] = seen.get(words, 0) + 1
            key = words if seen[words] == 1 else self.key(role, seen[words], text)
            lines.append(Line(role, key, words[:SHORT], time, place >= 0, len(text), text, media))
        return lines

    def talk(self, lines: Sequence[Line], messages: list[Message], output: list[Message]) -> Talk:
        talk = summary(lines)
        requested = _tool_calls(output)
        talk.requests_tool = bool(requested)
        sentences = [value for call in requested for value in _sentences(call["arguments"])]
        talk.delegates = [self.short(sentence, "customer") for sentence in sentences[:_RECENT]]
        asked_at = max((n for n, line in enumerate(lines) if line.role == "customer"), default=0)
        calls = _tool_calls(messages[asked_at:]) or requested
        if calls and len(call_id := str(calls[0]["id"])) >= _SHORTEST_UNIQUE_ID:
            talk.first_tool_call = self.key("other", 1, call_id)[: 2 * SHORT]
        return talk


def summary(lines: Sequence[Line]) -> Talk:
    """Returns a `Talk` with the fields that can be worked out from the lines alone."""
    talk = Talk()
    for line in lines:
        if line.is_output:
            talk.answer = line.key if line.role == "ai_agent" else talk.answer
        elif line.role == "system":
            talk.instructions = talk.instructions or line.words
        else:
            talk.history_length += 1
            if line.role == "customer":
                talk.previous, talk.question, talk.question_length = talk.question, line.words, line.length
                talk.questions += 1
                talk.follows_tool = False
            elif line.role == "tool":
                talk.follows_tool = bool(talk.question)
    talk.recent = [line.key[:SHORT] for line in lines[-_RECENT:] if line.role in SPEAKERS]
    return talk


def _tool_calls(messages: list[Message]) -> list[dict[str, Any]]:
    return [part for message in messages for part in message["parts"] if part.get("type") == "tool_call"]


def _sentences(arguments: Any) -> list[str]:

    values = arguments.values() if type(arguments) is dict else [arguments]
    return [value for value in values if type(value) is str and " " in value]

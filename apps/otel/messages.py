"""Reads what the customer and the agent said in a span, and who the customer is, as events."""

import re
from collections import Counter, defaultdict
from typing import Any, Literal

from apps.conversations.handles import Handle, normalised
from apps.conversations.items import Content, Event, Speaker
from apps.core import wire
from apps.otel.attributes import Known, moment, parsed
from apps.otel.spans import Attributes, Span
from apps.spaces.models import Source

Role = Literal["customer", "ai_agent"]
Said = tuple[Role, str]

MAX_MESSAGES = 500
_MAX_HANDLES = 16
_LONGEST_TEXT = 200_000
_ROLES: dict[str, Role] = {
    "user": "customer",
    "human": "customer",
    "assistant": "ai_agent",
    "model": "ai_agent",
}
_AS_JSON = (("gen_ai.input.messages", "gen_ai.output.messages"), ("gen_ai.prompt", "gen_ai.completion"))
_NUMBERED = (
    ("gen_ai.prompt.", "gen_ai.completion."),
    ("llm.input_messages.", "llm.output_messages."),
)
_NUMBERED_MEMBER = re.compile(r"([0-9]{1,6})\.(?:message\.)?(role|content)")
_HANDLE = "niadra.handle."
_USER_IDS = ("enduser.id", "user.id")
_PREFIXES = (_HANDLE, *_USER_IDS, *_AS_JSON[0], *_AS_JSON[1], *_NUMBERED[1])


def has_events(span: Span) -> bool:
    return any(key.startswith(_PREFIXES) for key in span.attributes)


def read_handles(span: Span, source: Source) -> list[Handle]:
    handles = []
    for key, value in span.attributes.items():
        if key.startswith(_HANDLE) or key in _USER_IDS:
            kind = "app_user_id" if key in _USER_IDS else key.removeprefix(_HANDLE)
            # These ids mean something only within the system that gave them.
            scope = source.name if key in _USER_IDS or kind in ("system_id", "wa_bsuid") else None
            name = key if key in _USER_IDS else "niadra.handle"
            handle = wire.convert({"type": kind, "value": str(value), "scope": scope}, Handle, name)
            handles.append(normalised(handle, name))
    return list(dict.fromkeys(handles))[:_MAX_HANDLES]


def read_events(span: Span, known: Known, source: Source, handles: list[Handle]) -> list[Event]:
    """Without a conversation yet. Each key stands for what was said, wherever the history puts it."""
    vault, channel = source.space.vault, known.channel or source.channel or "otel"
    inputs, outputs = _said(span.attributes)
    # A microsecond apart, to keep their order.
    times = [span.start - 1000 * n for n in range(len(inputs), 0, -1)]
    times += [max(span.start, span.end) + 1000 * n for n in range(len(outputs))]
    said = inputs + outputs
    seen = Counter(said[:-MAX_MESSAGES])
    events = []
    for time, (role, text) in zip(times[-MAX_MESSAGES:], said[-MAX_MESSAGES:], strict=True):
        seen[role, text] += 1
        events.append(
            Event(
                vault.keyed_hash("span message", f"{role} {seen[role, text]} {text}").hex,
                moment(max(time, 0)),
                channel,
                Speaker(role),
                handles=handles,
                direction="inbound" if role == "customer" else "outbound",
                content=Content(text=text[:_LONGEST_TEXT]),
            )
        )
    if handles:
        # Apart from the messages: one that is already stored would link nothing.
        events.append(
            Event(
                vault.keyed_hash("span handles", repr(handles)).hex,
                moment(span.start),
                channel,
                Speaker("system"),
                kind="system_event",
                canonical_type="customer.seen",
                handles=handles,
            )
        )
    return events[-MAX_MESSAGES:]


def _said(attributes: Attributes) -> tuple[list[Said], list[Said]]:
    """Inputs and outputs, from the first convention that has any."""
    for names in _AS_JSON:
        inputs, outputs = (_spoken(parsed(attributes.get(name), name)) for name in names)
        if inputs or outputs:
            return inputs, outputs
    for prefixes in _NUMBERED:
        inputs, outputs = (_spoken(_numbered(attributes, prefix)) for prefix in prefixes)
        if inputs or outputs:
            return inputs, outputs
    return [], []


def _numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    messages: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (member := _NUMBERED_MEMBER.fullmatch(key, len(prefix))):
            messages[int(member[1])][member[2]] = value
    return [messages[number] for number in sorted(messages)]


def _spoken(messages: Any) -> list[Said]:
    return [
        (role, text)
        for message in (messages if isinstance(messages, list) else [messages])
        if isinstance(message, dict)
        and (role := _ROLES.get(str(message.get("role")).lower()))
        and (text := _text(message.get("content") or message.get("parts")))
    ]


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (
        part.get("content") or part.get("text")
        for part in content
        if isinstance(part, dict) and part.get("type", "text") == "text"
    )
    return "\n".join(text for text in texts if isinstance(text, str))

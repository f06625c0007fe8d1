"""A model call's prompt and answer as a chat, and the documents that a retrieval found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec
from django.utils.translation import gettext_lazy as _

from apps.console.viewer.messages import MEDIA
from apps.turns.records.details import Detail

_ROLES = {
    "system": (_("Instructions"), "scroll-text"),
    "developer": (_("Instructions"), "scroll-text"),
    "user": (_("User"), "user"),
    "assistant": (_("Model"), "bot"),
    "tool": (_("Tool"), "wrench"),
}
_SHORTEST_FOLD = 2


@dataclass(frozen=True)
class Piece:
    """One part of a message. It has either text or JSON."""

    kind: str
    name: str = ""
    text: str = ""
    json: str = ""


@dataclass(frozen=True)
class Bubble:
    role: str
    title: object
    icon: str
    pieces: list[Piece]
    is_new: bool = False


@dataclass(frozen=True)
class Stretch:
    """Neighbouring messages. Those that the reader has most likely seen start folded."""

    bubbles: list[Bubble]
    folded: bool


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    json: str
    is_new: bool


@dataclass(frozen=True)
class Chat:
    stretches: list[Stretch]
    output: list[Bubble]
    tools: list[Tool]
    follows_a_call: bool
    # Messages that the previous call had and this one lacks.
    removed: int
    masked: bool
    lost: int


@dataclass(frozen=True)
class Document:
    id: str
    score: float | None
    content: str
    metadata: str


def chat_of(detail: Detail, details: Iterable[Detail]) -> Chat:
    earlier = [other for other in details if other.messages and other.start < detail.start]
    previous = earlier[-1] if earlier else None
    tool_names = {
        str(part.get("id")): str(part.get("name") or "")
        for message in detail.messages
        for part in _parts(message)
        if isinstance(part, dict) and part.get("type") == "tool_call"
    }
    # `read_details` gives equal messages the same object.
    unmatched = Counter(map(id, previous.messages if previous else ()))
    bubbles = []
    for message in detail.messages:
        unmatched[id(message)] -= 1
        bubbles.append(_bubble(message, tool_names, is_new=bool(previous) and unmatched[id(message)] < 0))
    offered_before = set(map(id, (previous or detail).tools))
    return Chat(
        stretches=_stretches(bubbles, follows_a_call=bool(previous)),
        output=[_bubble(message, tool_names) for message in detail.output],
        tools=[_tool(tool, is_new=id(tool) not in offered_before) for tool in detail.tools],
        follows_a_call=bool(previous),
        removed=(+unmatched).total(),
        masked=detail.masked,
        lost=detail.lost,
    )


def _stretches(bubbles: list[Bubble], *, follows_a_call: bool) -> list[Stretch]:
    """Folds what the previous call had too. In a turn's first call, folds the history of earlier turns."""
    question = max((place for place, bubble in enumerate(bubbles) if bubble.role == "user"), default=0)

    def is_old(placed: tuple[int, Bubble]) -> bool:
        place, bubble = placed
        if follows_a_call:
            return not bubble.is_new
        return place < question and bubble.role not in ("system", "developer")

    runs = [(old, [bubble for _place, bubble in run]) for old, run in groupby(enumerate(bubbles), is_old)]
    return [Stretch(run, folded=old and len(run) >= _SHORTEST_FOLD) for old, run in runs]


def _parts(message: Any) -> list[Any]:
    parts = message.get("parts") if isinstance(message, dict) else None
    return parts if isinstance(parts, list) else [message]


def _bubble(message: Any, tool_names: dict[str, str], *, is_new: bool = False) -> Bubble:
    role = str(message.get("role") or "") if isinstance(message, dict) else ""
    title, icon = _ROLES.get(role, (role, "message-square"))
    pieces = [_piece(part, tool_names) for part in _parts(message)]
    return Bubble(role if role in _ROLES else "other", title, icon, pieces, is_new)


def _piece(part: Any, tool_names: dict[str, str]) -> Piece:
    match part:
        case {"type": "text" | "reasoning" as kind, "content": str(text)}:
            return Piece(kind, text=text)
        case {"type": "media", "modality": str(modality)} if modality in MEDIA:
            return Piece("media", text=str(MEDIA[modality]))
        case {"type": "tool_call"}:
            return _value_piece("tool_call", str(part.get("name") or ""), part.get("arguments"))
        case {"type": "tool_call_response"}:
            name = tool_names.get(str(part.get("id")), "")
            return _value_piece("tool_result", name, part.get("response", part.get("result")))
    return _value_piece("other", "", part)


def _value_piece(kind: str, name: str, value: Any) -> Piece:
    if not isinstance(value, str):
        return Piece(kind, name, json="" if value is None else _json(value))
    try:
        msgspec.json.decode(value, type=dict | list)
    except (msgspec.DecodeError, RecursionError):
        return Piece(kind, name, text=value)
    return Piece(kind, name, json=value)


def _tool(tool: Any, *, is_new: bool) -> Tool:
    known = tool if isinstance(tool, dict) else {}
    return Tool(str(known.get("name") or "?"), str(known.get("description") or ""), _json(tool), is_new)


def documents_in(result_json: str) -> list[Document]:
    """Empty unless every item of the result is a document with content."""
    try:
        found = msgspec.json.decode(result_json, type=list[_Found])
    except msgspec.DecodeError:
        return []
    return [
        Document(str(one.id or ""), one.score, one.content, _json(one.metadata) if one.metadata else "")
        for one in found
    ]


class _Found(msgspec.Struct, forbid_unknown_fields=True):
    content: str
    id: str | int | None = None
    score: float | None = None
    metadata: Any = None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

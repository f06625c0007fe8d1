"""What spans say about a call beyond the protocol's record: why it failed, and a model's prompt and answer.

A turn's details are stored as values of its record, so they are encrypted, sealed, erased and dropped as any
other value is. Each call of a turn repeats the history of the one before, so every distinct message and tool
definition is stored once, and a call lists their positions.
"""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from apps.core import wire
from apps.core.crypto.canonical import canonical, digest_of
from apps.core.errors import Invalid
from apps.core.masking import Counts, mask_value
from apps.spaces.documents import Recording
from apps.turns.records.frames import Frame
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import DETAIL_ARGUMENTS, DETAILS, MAX_BLOBS, Blob

logger = logging.getLogger(__name__)

MAX_PROMPT_BYTES = 8 * 2**20
MAX_DETAILS = 1000
LONGEST_ERROR = 4000
_LONGEST_NAME = 256
_PROMPT_MEMBERS = ("messages", "tools", "output")

_encode = msgspec.json.Encoder().encode


class Failure(Struct, omit_defaults=True):
    type: str = ""
    message: str = ""

    @property
    def headline(self) -> str:
        """The line of the message that says what happened: its first, or the last of a Python traceback.

        A first line that only opens what follows, as that of indented JSON does, is joined with the rest.
        """
        lines = [line.strip() for line in self.message.strip().splitlines()] or [""]
        if lines[0].startswith("Traceback (most recent call last)"):
            return lines[-1]
        return " ".join(lines) if lines[0].endswith((":", "{", "[")) else lines[0]


class Detail(Struct, omit_defaults=True):
    """One span. Messages have the shape of OpenTelemetry's GenAI conventions: a `role` and `parts`."""

    span_id: str
    # Nanoseconds since the epoch.
    start: int
    end: int
    # None for a span that is no call, such as the agent's own.
    kind: Literal["model", "tool"] | None = None
    name: str | None = None
    # The id that the model's provider gave a tool call.
    call_id: str | None = None
    error: Failure | None = None
    messages: list[Any] = []
    tools: list[Any] = []
    output: list[Any] = []
    masked: bool = False
    # How many of its messages and tool definitions could not be stored.
    lost: int = 0

    @property
    def has_prompt(self) -> bool:
        return bool(self.messages or self.tools or self.output)


class _Stored(Struct, omit_defaults=True):
    # In these, `messages`, `tools` and `output` are positions in `items`.
    spans: list[Detail]
    # In these, the `arguments` of a tool call are a position in the value `DETAIL_ARGUMENTS`. They are apart
    # because the `pii_model` pass masks arguments, and readers get none until it has.
    items: list[Any] = []


class _StoredSpans(Struct):
    spans: list[Detail]


class DetailScreen:
    """Masks the details of one request, and takes out what their source may not keep."""

    def __init__(self, recording: Recording, source_id: UUID) -> None:
        self._keeps_values = recording.otlp_mode_of(source_id) == "stored"
        self._keeps_prompts = recording.keeps_prompts(source_id)
        # By its JSON: a message as masked, and whether that changed it. None if it could not be masked.
        self._seen: dict[bytes, tuple[Any, bool] | None] = {}

    def keep(self, detail: Detail) -> Detail | None:
        if not self._keeps_values:
            return None
        kept = replace(detail, messages=[], tools=[], output=[])
        kept.name = self._text(kept, kept.name, _LONGEST_NAME) or None
        kept.call_id = self._text(kept, kept.call_id, _LONGEST_NAME) or None
        if error := detail.error:
            kept.error = Failure(
                self._text(kept, error.type, _LONGEST_NAME), self._text(kept, error.message, LONGEST_ERROR)
            )
        if self._keeps_prompts and detail.has_prompt:
            for member in _PROMPT_MEMBERS:
                setattr(kept, member, self._values(kept, getattr(detail, member)))
        return kept

    def _values(self, kept: Detail, values: Iterable[Any]) -> list[Any]:
        """Masks the values, and notes on `kept` what that changed or lost."""
        masked = []
        for outcome in map(self._masked, values):
            if outcome:
                kept.masked |= outcome[1]
                masked.append(outcome[0])
            else:
                kept.lost += 1
        return masked

    def _text(self, kept: Detail, sent: str | None, longest: int) -> str:
        # Masked before it is cut, or a secret at the cut would no longer be recognised.
        return "".join(self._values(kept, [sent]))[:longest] if sent else ""

    def _masked(self, value: Any) -> tuple[Any, bool] | None:
        try:
            encoded = _encode(value)
        except (TypeError, UnicodeError, RecursionError):
            return None
        if encoded not in self._seen:
            self._seen[encoded] = _mask(encoded)
        return self._seen[encoded]


def _mask(encoded: bytes) -> tuple[Any, bool] | None:
    counts: Counts = {}
    try:
        # Read back from its JSON, it is plain data whatever the span's attribute held.
        value = msgspec.json.decode(encoded)
        wire.check_depth(value, encoded, "prompts")
        return mask_value(value, counts, canonical(value)), bool(counts)
    except (Invalid, msgspec.DecodeError, OverflowError, RecursionError):
        return None
    except Exception:
        logger.exception("Part of a prompt could not be masked, so it was dropped.")
        return None


def write_details(frame: Frame, contents: dict[str, Any], details: Iterable[Detail]) -> None:
    """Replaces the record's details with these, which have been through a `DetailScreen`."""
    record = frame.record
    if record.content_mode != "stored":
        return
    for key in (DETAILS, DETAIL_ARGUMENTS):
        record.blobs.pop(key, None)
        contents.pop(key, None)
    record.omissions = [
        one for one in record.omissions if (one.field, one.reason) != ("prompts", "too_large")
    ]

    ordered = sorted(details, key=lambda detail: (detail.start, detail.span_id))
    room = MAX_DETAILS if len(record.blobs) + 2 <= MAX_BLOBS else 0
    pool = _Pool()
    # If there are too many, those that failed are the ones worth keeping.
    kept = {detail.span_id for detail in sorted(ordered, key=lambda detail: not detail.error)[:room]}
    spans = [pool.add(detail) for detail in ordered if detail.span_id in kept]
    if lost := len(ordered) - len(spans) + sum(span.lost for span in spans):
        # Replay does not use prompts, so a record that the SDK sent stays as complete as it was.
        note_omission(record, "prompts", "too_large", lost, partial=record.fidelity != "gold")
    if not spans:
        return

    stored = msgspec.to_builtins(_Stored(spans)) | ({"items": pool.items} if pool.items else {})
    for key, value in (DETAILS, stored), (DETAIL_ARGUMENTS, pool.arguments):
        if value:
            form = canonical(value)
            record.blobs[key], contents[key] = Blob(digest_of(form), len(form)), msgspec.Raw(_encode(value))
    if DETAILS not in frame.masked and any(span.masked for span in spans):
        frame.masked.append(DETAILS)


class _Pool:
    """The distinct messages and tool definitions of a turn, up to `MAX_PROMPT_BYTES`."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.arguments: list[Any] = []
        self._positions: dict[bytes, int | None] = {}
        self._size = 0

    def add(self, detail: Detail) -> Detail:
        """A copy that lists positions."""
        if not detail.has_prompt:
            return detail
        span = replace(detail)
        for member in _PROMPT_MEMBERS:
            positions = list(map(self._position, getattr(detail, member)))
            if lost := positions.count(None):
                span.lost, positions = span.lost + lost, [one for one in positions if one is not None]
            setattr(span, member, positions)
        return span

    def _position(self, item: Any) -> int | None:
        encoded = _encode(item)
        if encoded not in self._positions:
            fits = self._size + len(encoded) <= MAX_PROMPT_BYTES
            self._positions[encoded] = len(self.items) if fits else None
            if fits:
                self._size += len(encoded)
                self.items.append(
                    _with_arguments(item, self._set_aside) if b'"arguments"' in encoded else item
                )
        return self._positions[encoded]

    def _set_aside(self, arguments: Any) -> int:
        self.arguments.append(arguments)
        return len(self.arguments) - 1


def _with_arguments(item: Any, change: Any) -> Any:
    """A copy of a message in which `change` has replaced the arguments of each tool call."""
    parts = item.get("parts") if isinstance(item, dict) else None
    if not isinstance(parts, list):
        return item
    changed = [
        part | {"arguments": change(part["arguments"])}
        if isinstance(part, dict) and "arguments" in part
        else part
        for part in parts
    ]
    return item | {"parts": changed}


def read_details(contents: Mapping[str, Any]) -> dict[str, Detail]:
    """By span id, earliest first. Arguments that `contents` withholds are None.

    Calls share the object for a message that they have in common.
    """
    if DETAILS not in contents:
        return {}
    try:
        stored = msgspec.json.decode(_encode(contents[DETAILS]), type=_Stored)
        arguments = msgspec.json.decode(_encode(contents.get(DETAIL_ARGUMENTS, [])), type=list)
        items = [_with_arguments(item, dict(enumerate(arguments)).get) for item in stored.items]
        for span in stored.spans:
            for member in _PROMPT_MEMBERS:
                setattr(span, member, [items[position] for position in getattr(span, member)])
    except (msgspec.ValidationError, IndexError, TypeError):
        # A sender may use these keys for values of its own.
        return {}
    return {span.span_id: span for span in stored.spans}


def read_errors(contents: Mapping[str, Any]) -> dict[str, Detail]:
    """The details of the spans that failed, by span id. It is quick because it leaves their prompts out."""
    try:
        spans = msgspec.json.decode(_encode(contents.get(DETAILS)), type=_StoredSpans).spans
    except msgspec.ValidationError:
        return {}
    return {span.span_id: replace(span, messages=[], tools=[], output=[]) for span in spans if span.error}

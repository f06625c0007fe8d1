"""A part is what is kept of one span: masked, and without values or text.

Turns are worked out from the set of their parts and from nothing else, so the order in which spans arrive does
not matter. A turn's parts are stored in its frame, for spans that come later to join.
"""

from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec import Struct

from apps.core.classified import Opaque, Reference
from apps.core.classified.shapes import walked_members
from apps.otel.talk import Line, Talk
from apps.turns.records.record import OmissionReason, Pins, Tokens


class Loss(Struct, frozen=True, order=True):
    """Something that a span sent and that could not be kept."""

    # The field of the record that would have held it.
    field: Opaque[str]
    reason: OmissionReason


class Part(Struct, omit_defaults=True, eq=False):
    start: int
    span_id: Opaque[str]
    end: int
    trace_id: Opaque[str]
    parent_id: Opaque[str] = ""
    # What a span that is no call stands for. See `dialects.activity.Role`.
    role: Literal["workflow", "agent", "exchange", "step", "other"] = "workflow"
    failed: bool = False
    truncated: bool = False
    lost: list[Loss] = []
    # The turn that the span names, which is how the SDK ties spans to its own records.
    turn_id: Opaque[str] | None = None
    conversation_id: Opaque[str] | None = None
    conversation_is_made_up: bool = False
    agent: Reference[str] | None = None
    service: Reference[str] | None = None
    adapter: Reference[str] | None = None
    pins: Pins | None = None
    exposure_ids: list[UUID] = []

    talk: Talk | None = None
    # Whether its messages were stored as the conversation's.
    speaks: bool = False
    # If the span's messages come in log records, these are the ones that have arrived so far.
    logged_lines: list[Line] = []
    # Only log records have arrived, and the span itself has not.
    awaited: bool = False

    # The rest are set on calls only.
    kind: Literal["tool", "model"] | None = None
    retrieval: bool = False
    operation: Reference[str] | None = None
    name: Reference[str] | None = None
    requested_model: Reference[str] | None = None
    call_id: Reference[str] | None = None
    tokens: Tokens | None = None
    offers_tools: bool = False
    # Keyed digests of the instrumentation's name and of the response's id, which show a call traced twice.
    producer: Opaque[str] = ""
    response: Opaque[str] = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.span_id

    @property
    def arguments_key(self) -> str:
        return f"a:{self.span_id}"

    @property
    def result_key(self) -> str:
        return f"r:{self.span_id}"

    @property
    def is_lone_call(self) -> bool:
        """Whether it is a model call that is a whole trace, as when only the model's client is instrumented."""
        return self.kind == "model" and not self.parent_id and not self.awaited


class _StoredParts(Struct):
    # Parts stored in format version 1 were only calls and agents, and none of them named its turn.
    version: int
    parts: list[Part]


_encode = msgspec.json.Encoder().encode
decode_parts = msgspec.json.Decoder(_StoredParts).decode

_WORDED = ["conversation_id", *(member.name for member in walked_members(Part))]
_Words: Any = msgspec.defstruct("Words", [(name, Any, None) for name in _WORDED], omit_defaults=True)
_decode_words = msgspec.json.Decoder(msgspec.defstruct("StoredWords", [("parts", list[_Words])])).decode


def task_of(trace_id: str) -> str:
    """The task of a trace that names no conversation. It is also the id of the trace's first turn."""
    return f"otel-{trace_id}"


def write_parts(parts: list[Part]) -> bytes:
    return _encode(_StoredParts(2, parts))


def words_of_parts(stored_json: msgspec.Raw) -> bytes:
    """The JSON of the members that may have a sender's words. The others are ids, times and keyed digests."""
    return _encode(_decode_words(stored_json))


def read_parts(turn_id: str, stored_json: bytes) -> list[Part]:
    stored = decode_parts(stored_json)
    if stored.version == 1:
        for part in stored.parts:
            part.turn_id = None if turn_id == task_of(part.trace_id) else turn_id
    return stored.parts

"""What one span says about its turn. A turn is worked out from the set of its parts, and from nothing else."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from uuid import UUID

import msgspec
from msgspec import UNSET

from apps.core import wire
from apps.core.classified import Opaque, Reference
from apps.core.masking import mask_text, mask_value
from apps.otel.attributes import Known, moment, parsed
from apps.otel.spans import EXPOSURE, Attributes, Event, Span
from apps.otel.values import Value, read_value
from apps.spaces.documents import Recording
from apps.turns.ingest.redaction import redact
from apps.turns.records.record import Agent, Pins, Tokens, TurnRecord
from apps.turns.records.statements import Presented

# They hold a turn's calls, and often repeat the sum of their tokens.
AGENT_OPERATIONS = frozenset({"invoke_agent", "create_agent", "invoke_workflow", "plan"})
TOOL_OPERATIONS = frozenset({"execute_tool", "retrieval"})

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_EXPOSURE_MEMBERS = {
    "id": "exposure_id",
    "list": "list_id",
    "page": "page",
    "offset": "offset",
    "visible_k": "visible_k",
}


class Part(msgspec.Struct, omit_defaults=True):
    """Masked, and without values. It is stored in its turn's frame."""

    start: int
    span_id: Opaque[str]
    end: int
    trace_id: Opaque[str]
    parent_id: Opaque[str] = ""
    failed: bool = False
    truncated: bool = False
    lost_a_value: bool = False
    conversation_id: Opaque[str] | None = None
    agent: Reference[str] | None = None
    service: Reference[str] | None = None
    adapter: Reference[str] | None = None
    pins: Pins | None = None
    exposure_ids: list[UUID] = []
    # The rest are set on calls only.
    kind: Literal["tool", "model"] | None = None
    operation: Reference[str] | None = None
    name: Reference[str] | None = None
    call_id: Reference[str] | None = None
    tokens: Tokens | None = None
    args_hash: Opaque[str] | None = None

    @property
    def arguments_key(self) -> str:
        return f"a:{self.span_id}"

    @property
    def result_key(self) -> str:
        return f"r:{self.span_id}"


@dataclass(slots=True)
class Arrival:
    """A span of this request: its place there, its part, its values by blob key, and what it showed."""

    position: int
    part: Part
    values: dict[str, Value]
    exposures: list[Presented]


def read_arrival(position: int, span: Span, known: Known, recording: Recording) -> Arrival:
    part = Part(
        span.start,
        span.span_id,
        max(span.start, span.end),
        span.trace_id,
        span.parent_id if span.parent_id.strip("0") else "",
        span.failed,
        span.truncated,
        conversation_id=known.conversation_id,
        agent=_label(known.agent),
        service=_label(known.service),
        adapter=known.service and _label(f"{known.service}/{known.service_version}"),
        pins=_pins(span.attributes),
    )
    arrival = Arrival(position, part, {}, _exposures(part, span.exposures) if span.exposures else [])
    if known.operation in TOOL_OPERATIONS:
        part.kind, part.name = "tool", _label(known.tool or known.data_source)
        part.call_id = None if known.call_id is None else mask_value(str(known.call_id), {})[:256]
        arrival.values = _values(part, known, recording)
    elif known.operation and known.operation not in AGENT_OPERATIONS:
        part.kind, part.operation = "model", _label(known.operation[:64])
        part.name = _label(known.response_model or known.request_model, 128)
        part.tokens = _tokens(known)
    return arrival


@lru_cache(maxsize=1024)
def _label(text: str | None, longest: int = 256) -> str | None:
    """Names land in columns that are not encrypted."""
    return text and mask_text(text, {})[:longest]


def _tokens(known: Known) -> Tokens | None:
    """None where the span reports no usage: unknown is not zero."""
    sent = known.old_tokens_in if known.tokens_in is None else known.tokens_in
    received = known.old_tokens_out if known.tokens_out is None else known.tokens_out
    if sent is None and received is None:
        return None
    return Tokens(sent or 0, received or 0, known.cached or known.old_cached or 0)


def _values(part: Part, known: Known, recording: Recording) -> dict[str, Value]:
    values = {}
    for key, attribute, sent, normalizers in (
        (part.arguments_key, "arguments", known.arguments, recording.normalizers.get(known.tool or "", ())),
        (part.result_key, "result", known.result, ()),
    ):
        if sent is UNSET:
            continue
        name = f"gen_ai.tool.call.{attribute}"
        if value := read_value(_as_json(sent, name), name, normalizers):
            values[key] = value
        else:
            part.lost_a_value = True
    if arguments := values.get(part.arguments_key):
        part.args_hash = arguments.normalized_digest
    return values


def _as_json(sent: Any, attribute: str) -> Any:
    return parsed(sent, attribute) if type(sent) is str else _finite(sent)


def _finite(value: Any) -> Any:
    """An attribute may hold numbers that JSON cannot."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _pins(attributes: Attributes) -> Pins | None:
    pins: dict[str, Any] = {}
    for key, value in attributes.items():
        if not key.startswith(("niadra.build.", "niadra.pack.hash")):
            continue
        text = _label(str(value)[:256]) or ""
        pin, _dot, name = key.removeprefix("niadra.build.").partition(".")
        if key == "niadra.pack.hash":
            pins["niadra"] = {"pack_hash": text}
        elif pin == "prompt" and name:
            pins.setdefault("prompts", {})[name] = text
        elif pin == "tool_schema" and name and _DIGEST.fullmatch(text):
            pins.setdefault("tool_schemas", {})[name] = text
        elif not name and (
            pin in ("model", "assembler") or (pin == "corpus_digest" and _DIGEST.fullmatch(text))
        ):
            pins[pin] = text
    return wire.convert(pins, Pins, "niadra.build") if pins else None


def _exposures(part: Part, events: list[Event]) -> list[Presented]:
    exposures = [_exposure(event, part) for event in events if f"{EXPOSURE}.id" in event.attributes]
    # What was shown is masked as it is in any record.
    record = TurnRecord("exposures", Agent("exposures"), moment(0), "hash_only", interactions=[*exposures])
    redact(record)
    part.exposure_ids = [shown.exposure_id for shown in exposures]
    part.lost_a_value = record.completeness == "partial"
    return exposures


def _exposure(event: Event, part: Part) -> Presented:
    members = {
        member: event.attributes[name]
        for suffix, member in _EXPOSURE_MEMBERS.items()
        if (name := f"{EXPOSURE}.{suffix}") in event.attributes
    }
    items = _as_json(event.attributes.get(f"{EXPOSURE}.items"), f"{EXPOSURE}.items")
    members |= {"items": items, "method": "otel", "delivered_at": moment(event.time or part.start)}
    return wire.convert(members, Presented, EXPOSURE, strict=False)

"""Makes a turn record of a set of parts. Neither the order nor the requests they came in play any role."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, Self
from uuid import UUID

import msgspec

from apps.core.errors import TooLarge
from apps.otel.attributes import moment
from apps.otel.parts import Arrival, Part
from apps.spaces.documents import ContentMode
from apps.spaces.models import Source
from apps.turns.ingest.preparation import Prepared, prepare
from apps.turns.records.frames import Frame
from apps.turns.records.record import Agent, Blob, Build, Call, Flag, Pins, Read, TurnRecord
from apps.turns.records.statements import Presented

MAX_CALLS = 500
MAX_OTHER_SPANS = 500
MAX_EXPOSURES = 200
MAX_VALUE_BYTES = 16 * 2**20
_MAX_NAMED_PINS = {"prompts": 50, "tool_schemas": 200}
_LONGEST_LATENCY = 10**12


class _StoredParts(msgspec.Struct, tag_field="version", tag=1):
    parts: list[Part]


_encode = msgspec.json.Encoder().encode
decode_parts = msgspec.json.Decoder(_StoredParts).decode


def task_of(trace_id: str) -> str:
    """Also the id of a turn whose spans name none."""
    return f"otel-{trace_id}"


@dataclass
class Draft:
    """The spans of one turn so far."""

    turn_id: str
    mode: ContentMode
    parts: dict[str, Part] = field(default_factory=dict)
    blobs: dict[str, Blob] = field(default_factory=dict)
    contents: dict[str, Any] = field(default_factory=dict)
    masked: set[str] = field(default_factory=set)
    # By span id and exposure id.
    exposures: dict[tuple[str, UUID], Presented] = field(default_factory=dict)
    was_partial: bool = False
    calls: int = 0
    value_bytes: int = 0

    @classmethod
    def reopened(cls, frame: Frame, contents: dict[str, Any]) -> Self:
        """Values come from the stored record, so that what was masked or erased in them stays so."""
        record, parts = frame.record, decode_parts(frame.spans).parts
        hashes = {call.args: call.args_hash for call in record.calls}
        for part in parts:
            part.args_hash = hashes.get(part.arguments_key)
        shown = {item.exposure_id: item for item in record.interactions if isinstance(item, Presented)}
        return cls(
            record.turn_id,
            record.content_mode,
            {part.span_id: part for part in parts},
            record.blobs,
            contents,
            set(frame.masked),
            {(part.span_id, key): shown[key] for part in parts for key in part.exposure_ids if key in shown},
            record.completeness == "partial",
            sum(part.kind is not None for part in parts),
            sum(map(len, contents.values())),
        )

    def add(self, arrival: Arrival, allowed: ContentMode) -> bool:
        """False for a span that it already has."""
        part = arrival.part
        if part.span_id in self.parts:
            return False
        if self.calls >= MAX_CALLS if part.kind else len(self.parts) - self.calls >= MAX_OTHER_SPANS:
            raise TooLarge(
                f"A turn has at most {MAX_CALLS} calls and {MAX_OTHER_SPANS} other spans.",
                code="turn_too_large",
            )
        if self.mode == allowed == "stored":
            size = sum(len(value.content) for value in arrival.values.values())
            if self.value_bytes + size > MAX_VALUE_BYTES:
                raise TooLarge("A turn's values are at most 16 MiB.", code="turn_too_large")
            self.value_bytes += size
            for key, value in arrival.values.items():
                self.contents[key] = value.content
        for key, value in arrival.values.items():
            self.blobs[key] = value.blob
            if value.masked:
                self.masked.add(key)
        for shown in arrival.exposures:
            self.exposures.setdefault((part.span_id, shown.exposure_id), shown)
        self.parts[part.span_id] = part
        self.calls += part.kind is not None
        return True

    def prepared(self, source: Source) -> Prepared:
        parts = sorted(self.parts.values(), key=attrgetter("start", "span_id"))
        record = _record(self, parts, source.name)
        masked = [key for key in record.blobs if key in self.masked]
        # The hash of arguments stays in the record alone, where an erasure can replace it.
        stored = [msgspec.structs.replace(part, args_hash=None) if part.args_hash else part for part in parts]
        frame = Frame(record, masked, spans=_encode(_StoredParts(stored)))
        turn = prepare(
            source, frame, {key: self.contents[key] for key in record.blobs if key in self.contents}
        )
        # A span is exported when it ends, so the one that names the conversation tends to come last.
        turn.may_be_sampled = (
            record.conversation_id is not None
            or any(not part.parent_id for part in parts)
            or source.space.recording.sample_rate == 1
        )
        return turn


def _record(draft: Draft, parts: list[Part], source_name: str) -> TurnRecord:
    start, end = parts[0].start, max(part.end for part in parts)
    conversation_id = _first(part.conversation_id for part in parts)
    calls = _calls(parts, draft.blobs)
    pins = _pins(parts, calls)
    # Each exposure as the earliest span has it.
    exposures = {
        key: draft.exposures.get((part.span_id, key)) for part in reversed(parts) for key in part.exposure_ids
    }
    shown = sorted(filter(None, exposures.values()), key=attrgetter("delivered_at", "exposure_id"))
    flags: list[Flag] = ["error"] if any(part.failed for part in parts) else []
    if len(exposures) > MAX_EXPOSURES:
        flags.append("truncated")
    agent = _first(part.agent for part in parts) or _first(part.service for part in parts) or source_name
    return TurnRecord(
        draft.turn_id,
        Agent(agent),
        moment(start),
        draft.mode,
        conversation_id=conversation_id,
        task_id=None if conversation_id else task_of(parts[0].trace_id),
        ended_at=moment(end),
        latency_ms=_milliseconds(end - start),
        fidelity="silver" if exposures else "bronze",
        completeness="partial"
        if draft.was_partial or any(part.lost_a_value for part in parts)
        else "unknown",
        flags=flags,
        build=Build(pins, "opentelemetry", _first(part.adapter for part in parts)),
        reads=[Read("pack", pins.niadra.pack_hash)] if pins.niadra else [],
        calls=calls,
        interactions=[*shown[:MAX_EXPOSURES]],
        blobs={key: draft.blobs[key] for call in calls for key in (call.args, call.result_model) if key},
    )


def _calls(parts: list[Part], blobs: dict[str, Blob]) -> list[Call]:
    by_span = {part.span_id: part for part in parts}
    # A framework and a model's client library may both trace one call. The inner span is the call.
    wrapped = defaultdict(list)
    for part in parts:
        parent = by_span.get(part.parent_id)
        if part.kind == "model" and parent and _wraps(parent, part, by_span):
            wrapped[parent.span_id].append(part)

    calls: dict[str, Call] = {}
    for part in parts:
        call_id = part.call_id or part.span_id
        if not part.kind or call_id in calls or part.span_id in wrapped:
            continue
        tokens, name, wrapper = part.tokens, part.name, part
        while wrapped.get(wrapper.parent_id) == [wrapper]:
            wrapper = by_span[wrapper.parent_id]
            tokens, name = tokens or wrapper.tokens, name or wrapper.name
        caller = _caller(part, by_span, wrapped)
        arguments, result = part.arguments_key, part.result_key
        calls[call_id] = Call(
            call_id,
            part.kind,
            name,
            parent_call_id=caller if caller != call_id else None,
            status="error" if part.failed else "ok",
            latency_ms=_milliseconds(part.end - part.start),
            args=arguments if arguments in blobs else None,
            args_hash=part.args_hash,
            result_model=result if result in blobs else None,
            tokens=tokens,
            truncated=part.truncated,
        )
    return list(calls.values())


def _wraps(parent: Part, part: Part, by_span: dict[str, Part]) -> bool:
    """Times come from different clocks, so they decide only which span of a circle is the innermost."""
    if parent.operation != part.operation:
        return False
    outer = (parent.start, -parent.end, parent.span_id) < (part.start, -part.end, part.span_id)
    return outer or all(above is not part for above in _ancestors(part, by_span))


def _caller(part: Part, by_span: dict[str, Part], wrapped: dict[str, list[Part]]) -> str | None:
    """The nearest call above, looking through agent spans."""
    return _first(
        above.call_id or above.span_id
        for above in _ancestors(part, by_span)
        if above.kind and above.span_id not in wrapped
    )


def _ancestors(part: Part, by_span: dict[str, Part]) -> Iterator[Part]:
    """Nearest first. Parents may form a circle."""
    for _ in by_span:
        if part.parent_id not in by_span:
            return
        part = by_span[part.parent_id]
        yield part


def _pins(parts: list[Part], calls: list[Call]) -> Pins:
    """Each pin comes from the earliest span that has it."""
    pins = Pins()
    if declared := [part.pins for part in parts if part.pins]:
        for name in ("corpus_digest", "model", "assembler", "niadra"):
            setattr(pins, name, _first(getattr(one, name) for one in declared))
        for name, most in _MAX_NAMED_PINS.items():
            merged = {key: value for one in reversed(declared) for key, value in getattr(one, name).items()}
            setattr(pins, name, dict(islice(sorted(merged.items()), most)))
    pins.model = pins.model or _first(call.name for call in calls if call.kind == "model")
    return pins


def _first(values: Iterable[Any]) -> Any:
    return next(filter(None, values), None)


def _milliseconds(nanoseconds: int) -> int:
    return min(round(nanoseconds / 1_000_000), _LONGEST_LATENCY)

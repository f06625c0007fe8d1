"""Builds a turn's record from the parts (what is kept of its spans) and their values."""

import re
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from apps.otel.grouping import Group
from apps.otel.parts import Loss, Part, write_parts
from apps.otel.pool import Pool
from apps.otel.spans import moment
from apps.otel.threads import message_key
from apps.otel.tree import Tree
from apps.spaces.documents import ContentMode
from apps.spaces.models import Source
from apps.turns.ingest.preparation import Prepared, prepare
from apps.turns.records.calls import number_repeated_ids
from apps.turns.records.dating import correct_clock
from apps.turns.records.details import Detail, write_details
from apps.turns.records.frames import Frame
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import (
    DETAIL_KEYS,
    MAX_BLOBS,
    Agent,
    Build,
    Call,
    Output,
    Pins,
    Read,
    TurnRecord,
)

MAX_CALLS = 500
MAX_PARTS = 5000
MAX_EXPOSURES = 200
MAX_VALUE_BYTES = 16 * 2**20
_MAX_ANSWERS = 50
_MAX_NAMED_PINS = {"prompts": 50, "tool_schemas": 200}
_LONGEST_LATENCY = 10**12
_SNAPSHOT_DATE = re.compile(r"(?<=.)[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$")


class Draft:
    """One turn while its record is built."""

    def __init__(self, group: Group, tree: Tree, pool: Pool) -> None:
        self._group, self._tree, self._pool = group, tree, pool
        # Any other span, such as a web request's, says nothing about the turn but whose it is.
        self._parts = [part for part in group.parts if part.role != "other" or part.exposure_ids]
        calls = [part for part in self._parts if part.kind and part not in tree.wrapped]
        # For each call, its spans. If there are too many, those that failed are the ones worth keeping.
        kept = set(sorted(calls, key=lambda part: not part.failed)[:MAX_CALLS])
        self._calls = [tree.spans_of_call(part) for part in calls if part in kept]
        self._calls_left_out = len(calls) - len(kept)

    def details(self) -> list[Detail]:
        """Returns a detail for each call, and one for each other span that failed."""
        failed = (self._pool.details.get(part.key) for part in self._parts if part.failed and not part.kind)
        return list(filter(None, [*map(self._detail, self._calls), *failed]))

    def prepared(self, source: Source, mode: ContentMode, arrived_at: datetime) -> Prepared:
        frame = Frame(self._record(source, mode))
        details = self.details()
        contents = self._add_values(frame)
        if details:
            self._make_room_for_details(frame, contents)
        write_details(frame, contents, details)
        self._note_omissions(frame.record)
        correct_clock(frame.record, arrived_at)
        frame.spans = write_parts(self._parts_to_store())
        turn = prepare(source, frame, contents)
        # A span is exported when it ends, so the one that names the conversation tends to come last.
        turn.may_be_sampled = (
            frame.record.conversation_id is not None
            or source.space.recording.sample_rate == 1
            or any(not (root := self._tree.root[part]).parent_id and not root.awaited for part in self._parts)
        )
        return turn

    def _record(self, source: Source, mode: ContentMode) -> TurnRecord:
        group, parts = self._group, self._parts
        start, end = parts[0].start, max(part.end for part in parts)
        pins = self._pins()
        name = _first(part.agent for part in parts) or _first(part.service for part in parts) or source.name
        answers = dict.fromkeys(part.talk.answer for part in group.speakers if part.talk and part.talk.answer)
        event_keys = [message_key(source.space, group, key) for key in list(answers)[-_MAX_ANSWERS:]]
        record = TurnRecord(
            group.turn_id,
            Agent(name, parent_turn_id=group.parent.turn_id if group.parent else None),
            moment(start),
            mode,
            conversation_id=group.conversation_id,
            task_id=group.task_id,
            ended_at=moment(end),
            latency_ms=_milliseconds(end - start),
            fidelity="silver" if any(part.exposure_ids for part in parts) else "bronze",
            completeness="unknown",
            flags=["error"] if any(part.failed for part in parts) else [],
            build=Build(pins, "opentelemetry", _first(part.adapter for part in parts)),
            reads=[Read("pack", pins.niadra.pack_hash)] if pins.niadra else [],
            calls=[self._call(spans, start) for spans in self._calls],
            output=Output(event_keys),
        )
        self._link_calls(record.calls)
        self._add_exposures(record)
        return record

    def _call(self, spans: list[Part], turn_start: int) -> Call:
        """The innermost span is the call, and the spans around it fill in what it does not say."""
        part = spans[0]
        assert part.kind
        call_id = _first(span.call_id for span in spans) or part.span_id
        return Call(
            call_id,
            part.kind,
            _first(span.name for span in spans),
            status="error" if any(span.failed for span in spans) else "ok",
            latency_ms=_milliseconds(part.end - part.start),
            tokens=max((span.tokens for span in spans if span.tokens), key=_completeness, default=None),
            truncated=any(span.truncated for span in spans),
            started_ms=_milliseconds(part.start - turn_start),
            span_id=part.span_id if call_id != part.span_id else None,
            retrieval=part.retrieval,
        )

    def _link_calls(self, calls: list[Call]) -> None:
        number_repeated_ids(calls)
        ids = {}
        for spans, call in zip(self._calls, calls, strict=True):
            ids[spans[0]] = call.call_id
        for spans, call in zip(self._calls, calls, strict=True):
            above = self._tree.caller[spans[0]]
            while above in self._tree.wrapped:
                above = self._tree.caller[above]
            call.parent_call_id = ids.get(above) if above else None

    def _detail(self, spans: list[Part]) -> Detail | None:
        """A call's detail is stored under its innermost span's id, whichever span had the prompt or the error."""
        found = [detail for span in spans if (detail := self._pool.details.get(span.key))]
        if not found:
            return None
        fullest = max(found, key=lambda detail: len(detail.messages) + len(detail.output))
        part, error = spans[0], _first(detail.error for detail in found)
        return replace(
            fullest, span_id=part.span_id, start=part.start, end=part.end, name=found[0].name, error=error
        )

    def _add_values(self, frame: Frame) -> dict[str, Any]:
        record, contents, size = frame.record, dict[str, Any](), 0
        for spans, call in zip(self._calls, record.calls, strict=True):
            for member, name in (("args", "arguments_key"), ("result_model", "result_key")):
                sent = (self._pool.values.get(span.key, {}).get(getattr(span, name)) for span in spans)
                if call.kind != "tool" or not (value := _first(sent)):
                    continue
                key = getattr(spans[0], name)
                setattr(call, member, key)
                record.blobs[key] = value.blob
                call.args_hash = value.normalized_digest if member == "args" else call.args_hash
                if value.masked:
                    frame.masked.append(key)
                if value.content is None or record.content_mode != "stored":
                    continue
                if size + len(value.content) <= MAX_VALUE_BYTES:
                    contents[key], size = value.content, size + len(value.content)
                else:
                    # Noted on the part, so that the record still says so when later spans rebuild it.
                    spans[0].lost = [*spans[0].lost, Loss(f"calls.{member}", "too_large")]
        return contents

    def _make_room_for_details(self, frame: Frame, contents: dict[str, Any]) -> None:
        """The values of `MAX_CALLS` calls fill a record. Those of the last call that went well give way."""
        record = frame.record
        for spans, call in sorted(
            zip(self._calls, record.calls, strict=True), key=lambda pair: not pair[1].failed
        )[::-1]:
            for member in ("result_model", "args"):
                if len(record.blobs) + len(DETAIL_KEYS) <= MAX_BLOBS:
                    return
                if key := getattr(call, member):
                    setattr(call, member, None)
                    record.blobs.pop(key, None)
                    contents.pop(key, None)
                    frame.masked = [other for other in frame.masked if other != key]
                    spans[0].lost = [*spans[0].lost, Loss(f"calls.{member}", "too_many")]

    def _add_exposures(self, record: TurnRecord) -> None:
        """If several spans declare the same exposure, the earliest one's version is kept."""
        parts = [part for part in reversed(self._parts) if part.exposure_ids]
        by_id = {
            shown.exposure_id: shown for part in parts for shown in self._pool.exposures.get(part.key, ())
        }
        shown = sorted(by_id.values(), key=attrgetter("delivered_at", "exposure_id"))
        record.interactions = [*shown[:MAX_EXPOSURES]]
        if (extra := len({key for part in parts for key in part.exposure_ids}) - MAX_EXPOSURES) > 0:
            note_omission(record, "interactions", "too_many", extra)

    def _note_omissions(self, record: TurnRecord) -> None:
        if self._calls_left_out:
            note_omission(record, "calls", "too_many", self._calls_left_out)
        losses = [loss for part in self._group.parts if part.lost for loss in set(part.lost)]
        for loss in sorted(set(losses)):
            note_omission(record, loss.field, loss.reason, losses.count(loss))
        if any(part.truncated for part in self._parts):
            record.flags = [*record.flags, "truncated"]
        # What an erasure left out of the prompts cannot be told from the parts.
        if stored := self._pool.stored.get(record.turn_id):
            earlier = stored.frame.record
            record.omissions = [
                *record.omissions,
                *(one for one in earlier.omissions if one.reason == "erased"),
            ]
            if earlier.completeness == "partial" and not earlier.omissions:
                record.completeness = "partial"

    def _parts_to_store(self) -> list[Part]:
        parts = self._group.parts + self._group.guests
        if len(parts) > MAX_PARTS:
            needed = {span for spans in self._calls for span in spans}
            parts.sort(key=lambda part: (part not in needed, bool(part.kind), part.role in ("step", "other")))
        return parts[:MAX_PARTS]

    def _pins(self) -> Pins:
        """Each pin comes from the earliest span that has it."""
        pins = Pins()
        if declared := [part.pins for part in self._parts + self._group.parts if part.pins]:
            for name in ("corpus_digest", "model", "assembler", "niadra"):
                setattr(pins, name, _first(getattr(one, name) for one in declared))
            for name, most in _MAX_NAMED_PINS.items():
                merged = {
                    key: value for one in reversed(declared) for key, value in getattr(one, name).items()
                }
                setattr(pins, name, dict(islice(sorted(merged.items()), most)))
        models = [spans for spans in self._calls if spans[0].kind == "model"]
        models.sort(key=lambda spans: spans[0].operation != "chat")
        pins.model = pins.model or _first(map(_pinned_model, models))
        return pins


def _pinned_model(spans: list[Part]) -> str | None:
    """The model that was asked for. Providers answer with a dated name, but not in every kind of call."""
    answered = _first(span.name for span in spans)
    return _first(span.requested_model for span in spans) or (answered and _SNAPSHOT_DATE.sub("", answered))


def _completeness(tokens: Any) -> tuple[bool, bool]:
    """Ranks two reports of one call's usage, because one of them may leave out the cached tokens."""
    return bool(tokens.cached), bool(tokens.cache_write)


def _first(values: Iterable[Any]) -> Any:
    return next(filter(None, values), None)


def _milliseconds(nanoseconds: int) -> int:
    return min(round(nanoseconds / 1_000_000), _LONGEST_LATENCY)

"""Checks and masks each span of a request. Nothing here queries the database."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct

from apps.conversations.handles import Handle
from apps.core import wire
from apps.core.errors import Invalid, Problem
from apps.core.wire import Id
from apps.otel import dialects
from apps.otel.customers import HandleReader
from apps.otel.declarations import read_exposures, read_pins
from apps.otel.dialects.activity import CHAT, Activity
from apps.otel.dialects.attributes import is_cut_short, starting_with
from apps.otel.dialects.chat import tool_definitions
from apps.otel.parts import Loss, Part
from apps.otel.spans import Attributes, Span
from apps.otel.talk import MAX_LINES, Line, Reader
from apps.otel.values import Value, as_json, label, read_value
from apps.spaces.models import Source
from apps.turns.records.details import Detail, DetailScreen, Failure
from apps.turns.records.record import TokenCount, Tokens, TurnId
from apps.turns.records.statements import Presented

T = TypeVar("T")

_STACK_TRACE = "Traceback (most recent call last)"

_read_conversation_id = wire.converter(Id | int, "gen_ai.conversation.id")
_read_turn_id = wire.converter(TurnId, "niadra.turn.id")
_read_token_count = wire.converter(TokenCount, "gen_ai.usage", strict=False)


class Arrival(Struct, eq=False):
    """A span or log record of this request: its `Part`, and the text and values that a part does not keep."""

    # Its place in the request.
    position: int
    part: Part
    producer: str
    channel: str | None = None
    handles: tuple[Handle, ...] = ()
    lines: list[Line] = []
    # A tool's arguments and result, under the keys that the record's blobs will have.
    values: dict[str, Value] = {}
    exposures: list[Presented] = []
    detail: Detail | None = None
    # Another instrumentation's span for the same call would be in a trace of its own.
    detached: bool = False
    # Why something of it was left out.
    warning: Problem | None = None


class ArrivalReader:
    def __init__(self, source: Source) -> None:
        self._recording = source.space.recording
        self._keeps_values = self._recording.otlp_mode_of(source.id) == "stored"
        self._keeps_prompts = self._recording.keeps_prompts(source.id)
        self._screen = DetailScreen(self._recording, source.id)
        self._customers = HandleReader(source)
        self._tools: dict[bytes, list[Any]] = {}
        self.talk = Reader(source.space.vault)

    def read(self, position: int, span: Span) -> Arrival | None:
        """Raises `Invalid` only if the span cannot be identified. Returns None for a log record of no use."""
        activity, attributes = dialects.translate(span), span.attributes
        if span.logged and not (activity.role and span.span_id):
            return None
        span.check()
        own = starting_with(attributes, "niadra.")
        arrival = Arrival(position, _part(span, activity, own), span.producer, detached=activity.detached)
        part = arrival.part
        try:
            arrival.handles = self._customers.handles(attributes, own, activity.user_id)
        except Invalid as problem:
            # Text that could not be found by its customer's handle could not be erased by it.
            activity.messages, activity.output = [], []
            _note(arrival, "messages", problem)
        if own or span.events:
            arrival.channel = label(own.get("niadra.channel"))
            part.pins = _attempt(arrival, "build.pins", lambda: read_pins(own))
            arrival.exposures = _attempt(arrival, "interactions", lambda: read_exposures(span)) or []
            part.exposure_ids = [shown.exposure_id for shown in arrival.exposures]

        if activity.role == "model":
            self._read_model(arrival, activity)
        elif activity.role in ("tool", "retrieval"):
            self._read_tool(arrival, activity)
        if activity.operation == CHAT and (activity.messages or activity.output):
            self._read_talk(arrival, activity)
        if span.logged and not (arrival.lines or arrival.handles):
            return None
        if part.kind or (part.failed and activity.role):
            arrival.detail = self._detail(span, activity, part)
        return arrival

    def _read_model(self, arrival: Arrival, activity: Activity) -> None:
        part = arrival.part
        part.kind, part.operation = "model", label(activity.operation, 64)
        part.requested_model = label(activity.requested_model, 128)
        part.name = label(activity.name, 128) or part.requested_model
        part.tokens = _attempt(arrival, "calls.tokens", lambda: _tokens(activity))
        part.offers_tools = bool(activity.tools)
        part.producer = self.talk.short(arrival.producer)
        if activity.response_id:
            part.response = self.talk.response_key(activity.response_id)

    def _read_tool(self, arrival: Arrival, activity: Activity) -> None:
        part = arrival.part
        part.kind, part.retrieval = "tool", activity.role == "retrieval"
        part.name, part.call_id = label(activity.name), label(activity.call_id)
        part.producer = self.talk.short(arrival.producer)
        normalizers = self._recording.normalizers.get(str(activity.name), ())
        for key, member, sent, ignored in (
            (part.arguments_key, "calls.args", activity.arguments, normalizers),
            (part.result_key, "calls.result_model", activity.result, ()),
        ):
            if sent is UNSET:
                continue
            content = as_json(sent)
            part.truncated |= content is sent and is_cut_short(sent)
            try:
                value = read_value(content, member, ignored)
            except Invalid as problem:
                _note(arrival, member, problem)
                continue
            if value:
                arrival.values[key] = value if self._keeps_values else value._replace(content=None)
            else:
                part.lost.append(Loss(member, "invalid"))

    def _read_talk(self, arrival: Arrival, activity: Activity) -> None:
        part = arrival.part
        lines = self.talk.lines(activity.messages, activity.output, part.start, part.end)
        part.talk = self.talk.talk(lines, activity.messages, activity.output)
        if "messages" in activity.cut:
            # The last message that arrived whole is not the one that this call answers.
            part.talk.question = part.talk.previous = ""
        arrival.lines = lines[-MAX_LINES:]

    def _detail(self, span: Span, activity: Activity, part: Part) -> Detail | None:
        if not self._keeps_values:
            return None
        detail = Detail(part.span_id, part.start, part.end, part.kind, part.name or part.agent, part.call_id)
        if part.failed:
            detail.error = _failure(span, activity)
        if self._keeps_prompts and part.kind == "model":
            detail.messages, detail.output = activity.messages, activity.output
            # An agent sends the same definitions with every call.
            sent = msgspec.json.encode(activity.tools)
            if sent not in self._tools:
                self._tools[sent] = tool_definitions(activity.tools)
            detail.tools = self._tools[sent]
        # The SDK's record of a turn has no start times, so for such a turn even those are worth keeping.
        return self._screen.keep(detail) if detail.error or detail.has_prompt or part.turn_id else None


def _part(span: Span, activity: Activity, own: Attributes) -> Part:
    parent_id = span.parent_id if span.parent_id.strip("0") else ""
    part = Part(span.start, span.span_id, max(span.start, span.end), span.trace_id, parent_id)
    part.awaited = span.logged
    if activity.role not in ("model", "tool", "retrieval"):
        part.role = activity.role or "other"
    part.failed = activity.role is not None and (span.failed or activity.failure is not None)
    part.truncated = span.truncated or bool(activity.cut)
    if "niadra.turn.id" in own:
        part.turn_id = _read_turn_id(own["niadra.turn.id"])
    if activity.conversation not in (None, ""):
        part.conversation_id = str(_read_conversation_id(activity.conversation))
        part.conversation_is_made_up = activity.conversation_is_made_up
    # A framework has many steps for each call, and they repeat what the calls say.
    if part.role not in ("step", "other") or part.failed or own:
        part.agent, part.service = label(activity.agent), label(span.attributes.get("service.name"))
        version = span.attributes.get("service.version", "unknown")
        part.adapter = part.service and label(f"{part.service}/{version}")
    return part


def _tokens(activity: Activity) -> Tokens | None:
    """Returns None if the span reports no usage, because an unknown count must not be stored as zero."""
    if activity.input_tokens is None and activity.output_tokens is None:
        return None
    sent = (
        activity.input_tokens,
        activity.output_tokens,
        activity.cache_read_tokens,
        activity.cache_write_tokens,
    )
    return Tokens(*(_read_token_count(count or 0) for count in sent))


def _failure(span: Span, activity: Activity) -> Failure:
    raised = [event.attributes for event in span.events if event.name == "exception"]
    last: dict[str, Any] = raised[-1] if raised else {}
    kind = last.get("exception.type") or span.attributes.get("error.type") or ""
    message = (
        activity.failure or last.get("exception.message") or span.status_message.partition(_STACK_TRACE)[0]
    )
    return Failure(str(kind), str(message).strip())


def _attempt(arrival: Arrival, member: str, read: Callable[[], T]) -> T | None:
    try:
        return read()
    except Invalid as problem:
        _note(arrival, member, problem)
        return None


def _note(arrival: Arrival, member: str, problem: Problem) -> None:
    arrival.part.lost.append(Loss(member, "invalid"))
    arrival.warning = arrival.warning or problem

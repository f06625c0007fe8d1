"""Spans and log records as either of OTLP's encodings gives them, before any dialect is applied."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from apps.core.errors import Invalid, TooLarge

Attributes = dict[str, Any]

ERROR_STATUS = 2
# The OpenTelemetry Collector sends up to 8,192 at once by default, and the SDKs up to 512.
MAX_SPANS = 10_000
MAX_MEMBERS = 2_000_000
MAX_INHERITED_BYTES = 64 * 2**20
# Of a resource's attributes, which describe the sending process, only these are given to its spans.
INHERITED_PREFIXES = ("gen_ai.", "niadra.", "service.", "session.id", "conversation.id", "enduser.", "user.")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Event(msgspec.Struct):
    """A span's event, or a log record. Only a log record has a body."""

    name: str
    time: int
    attributes: Attributes
    body: Any = None


class Span(msgspec.Struct):
    """Ids are lowercase hex, and times are nanoseconds since the epoch."""

    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    failed: bool
    # The sender dropped some of its attributes.
    truncated: bool
    # The resource's, overridden by the span's.
    attributes: Attributes
    events: list[Event]
    name: str = ""
    # The name of the instrumentation library that made it.
    producer: str = ""
    status_message: str = ""
    # True for a log record, which is read as the one event of a span whose other facts arrive separately.
    logged: bool = False

    def check(self) -> None:
        if len(self.trace_id) != 32 or not self.trace_id.strip("0"):
            raise Invalid("traceId", "expected 16 bytes, not all zero")
        if len(self.span_id) != 16 or not self.span_id.strip("0"):
            raise Invalid("spanId", "expected 8 bytes, not all zero")
        if len(self.parent_id) not in (0, 16):
            raise Invalid("parentSpanId", "expected 8 bytes or none")
        if not self.start:
            raise Invalid("startTimeUnixNano", "required")


def logged_span(trace_id: str, span_id: str, record: Event, resource: Attributes, producer: str) -> Span:
    # Before log records had a field for their event's name, it was an attribute.
    record.name = record.name or str(record.attributes.get("event.name", ""))
    attributes, time = resource | record.attributes, record.time
    return Span(
        trace_id, span_id, "", time, time, False, False, attributes, [record], "", producer, logged=True
    )


class Budget:
    """Counts what one request holds. A few bytes can describe something that takes far more memory to read."""

    def __init__(self) -> None:
        self._groups = self._spans = self._members = self._inherited_bytes = 0

    def count_groups(self, count: int) -> None:
        self._groups += count
        if self._groups > 2 * MAX_SPANS:
            raise TooLarge(f"A request has at most {2 * MAX_SPANS:,} resources and scopes.")

    def count_spans(self, count: int, resource: Attributes) -> None:
        self._spans += count
        if self._spans > MAX_SPANS:
            raise TooLarge(f"A request has at most {MAX_SPANS:,} spans or log records.")
        self._inherited_bytes += count * len(msgspec.json.encode(resource))
        if self._inherited_bytes > MAX_INHERITED_BYTES:
            raise TooLarge("A request has at most 64 MiB of resource attributes, counted once for each span.")

    def count_members(self, count: int) -> None:
        self._members += count
        if self._members > MAX_MEMBERS:
            raise TooLarge(f"A request has at most {MAX_MEMBERS:,} attributes, events and members of lists.")


def inherited(resource: Attributes) -> Attributes:
    return {key: value for key, value in resource.items() if key.startswith(INHERITED_PREFIXES)}


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)

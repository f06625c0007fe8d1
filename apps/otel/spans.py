"""A span as either encoding gives it."""

from typing import Any

import msgspec

from apps.core.errors import Invalid

Attributes = dict[str, Any]

# No other attribute is even decoded.
READ_PREFIXES = ("gen_ai.", "niadra.", "llm.", "service.", "session.id", "enduser.id", "user.id")
EXPOSURE = "niadra.exposure"
ERROR_STATUS = 2


class Event(msgspec.Struct):
    time: int
    attributes: Attributes


class Span(msgspec.Struct):
    """Ids are lowercase hex, and times are nanoseconds. Of a status, only whether it is an error is read."""

    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    failed: bool
    truncated: bool
    # The resource's, overridden by the span's.
    attributes: Attributes
    exposures: list[Event]
    # The size of its resource's attributes, which are sent once and read again for each span.
    inherited_bytes: int = 0

    def check(self) -> None:
        if len(self.trace_id) != 32 or not self.trace_id.strip("0"):
            raise Invalid("traceId", "expected 16 bytes, not all zero")
        if len(self.span_id) != 16 or not self.span_id.strip("0"):
            raise Invalid("spanId", "expected 8 bytes, not all zero")
        if len(self.parent_id) not in (0, 16):
            raise Invalid("parentSpanId", "expected 8 bytes or none")
        if not self.start:
            raise Invalid("startTimeUnixNano", "required")


def size_of(attributes: Attributes) -> int:
    return len(msgspec.json.encode(attributes))

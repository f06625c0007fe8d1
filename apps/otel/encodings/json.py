"""OTLP's JSON is protobuf's, but with ids in hex. Unknown fields are ignored, and `null` is unset."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw, field

from apps.core import wire
from apps.core.errors import Invalid
from apps.otel.spans import ERROR_STATUS, EXPOSURE, READ_PREFIXES, Attributes, Event, Span, size_of

CONTENT_TYPE = "application/json"

T = TypeVar("T")
Hex = Annotated[str, Meta(max_length=32), wire.matching("[0-9A-Fa-f]*")]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)] | Annotated[str, wire.matching("[0-9]{1,19}")]
Integer = int | Annotated[str, wire.matching("-?[0-9]{1,19}")]
Double = float | Annotated[str, wire.matching(r"NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")]


class _Message(msgspec.Struct, rename="camel"):
    pass


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: Integer | None = None
    double_value: Double | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None

    def plain(self) -> Any:
        if self.string_value is not None:
            return self.string_value
        if self.int_value is not None:
            return int(self.int_value)
        if self.double_value is not None:
            return float(self.double_value)
        if self.array_value:
            return [item.plain() for item in self.array_value.values or ()]
        if self.kvlist_value:
            return {pair.key: pair.value and pair.value.plain() for pair in self.kvlist_value.values or ()}
        return self.bytes_value if self.bool_value is None else self.bool_value


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Pairs(_Message):
    values: list[_Pair] | None = None


class _Attributed(_Message):
    attributes: list[_Pair] | None = None

    def read_attributes(self) -> Attributes:
        return {
            pair.key: value
            for pair in self.attributes or ()
            if pair.value
            and pair.key.startswith(READ_PREFIXES)
            and (value := pair.value.plain()) not in (None, "")
        }


class _Event(_Attributed):
    name: str | None = None
    time_unix_nano: Nanoseconds | None = None


class _Status(_Message):
    code: int | str | None = None


class _Span(_Attributed):
    trace_id: Hex = ""
    span_id: Hex = ""
    parent_span_id: Hex | None = None
    name: str | None = None
    start_time_unix_nano: Nanoseconds | None = None
    end_time_unix_nano: Nanoseconds | None = None
    dropped_attributes_count: Integer | None = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _ScopeSpans(_Message, Generic[T]):
    spans: list[T] | None = None


class _ResourceSpans(_Message, Generic[T]):
    resource: T = field(default_factory=dict)  # type: ignore[assignment]
    scope_spans: list[_ScopeSpans[T]] | None = None


class _Request(_Message, Generic[T]):
    """Spans and resources stay undecoded, so that a bad one cannot refuse the others."""

    resource_spans: list[_ResourceSpans[T]] | None = None


def read_spans(body: bytes) -> Iterator[Span | Invalid]:
    for group in _groups(body):
        resource = _resource(group.resource)
        inherited_bytes = 0 if isinstance(resource, Invalid) else size_of(resource)
        for scope in group.scope_spans or ():
            for sent in scope.spans or ():
                try:
                    yield (
                        resource
                        if isinstance(resource, Invalid)
                        else _span(_read(sent, _Span, "span"), resource, inherited_bytes)
                    )
                except Invalid as problem:
                    yield problem


def success(rejected: int, message: str) -> bytes:
    partial = {"rejectedSpans": str(rejected), "errorMessage": message}
    return msgspec.json.encode({"partialSuccess": partial} if message else {})


def failure(message: str) -> bytes:
    return msgspec.json.encode({"message": message})


def _groups(body: bytes) -> list[_ResourceSpans[Any]]:
    try:
        return wire.decode(body, _Request[Raw], "body").resource_spans or []
    except Invalid as refusal:
        # msgspec refuses a whole body for one NaN or half a surrogate pair; `json` lets them through.
        try:
            return wire.convert(json.loads(body), _Request[Any], "body").resource_spans or []
        except (ValueError, RecursionError):
            raise refusal from None


def _read(sent: Any, kind: type[T], root: str) -> T:
    return wire.decode(sent if isinstance(sent, Raw) else json.dumps(sent).encode(), kind, root)


def _resource(sent: Any) -> Attributes | Invalid:
    try:
        resource = _read(sent, _Attributed | None, "resource")  # type: ignore[arg-type]
    except Invalid as problem:
        return problem
    return resource.read_attributes() if resource else {}


def _span(span: _Span, resource: Attributes, inherited_bytes: int) -> Span:
    start, attributes = int(span.start_time_unix_nano or 0), resource | span.read_attributes()
    exposures = [
        Event(int(event.time_unix_nano or 0), event.read_attributes())
        for event in span.events or ()
        if event.name == EXPOSURE
    ]
    if span.name == EXPOSURE:
        exposures.append(Event(start, attributes))
    return Span(
        span.trace_id.lower(),
        span.span_id.lower(),
        (span.parent_span_id or "").lower(),
        start,
        int(span.end_time_unix_nano or 0),
        span.status is not None and span.status.code in (ERROR_STATUS, "STATUS_CODE_ERROR"),
        int(span.dropped_attributes_count or 0) > 0,
        attributes,
        exposures,
        inherited_bytes,
    )

"""OTLP's JSON is protobuf's, but with ids in hex. Unknown fields are ignored, and `null` is unset."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw

from apps.core import wire
from apps.core.errors import Invalid, TooLarge
from apps.otel.spans import ERROR_STATUS, Attributes, Budget, Event, Span, inherited, logged_span

CONTENT_TYPE = "application/json"

# Commas set a bound on the number of values, each of which takes about 64 bytes once decoded. Real requests
# have far fewer than these limits allow.
_FREE_COMMAS, _BYTES_A_COMMA = 1_000_000, 16

T = TypeVar("T")
Hex = Annotated[str, Meta(max_length=32), wire.matching("[0-9A-Fa-f]*")]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)] | Annotated[str, wire.matching("[0-9]{1,19}")]
Integer = int | Annotated[str, wire.matching("-?[0-9]{1,19}")]
Double = float | Annotated[str, wire.matching(r"NaN|-?Infinity|-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")]


class _Message(msgspec.Struct, rename="camel", gc=False):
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
            if pair.value and (value := pair.value.string_value or pair.value.plain()) not in (None, "")
        }


class _Event(_Attributed):
    name: str | None = None
    time_unix_nano: Nanoseconds | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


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


class _LogRecord(_Attributed):
    trace_id: Hex | None = None
    span_id: Hex | None = None
    event_name: str | None = None
    time_unix_nano: Nanoseconds | None = None
    observed_time_unix_nano: Nanoseconds | None = None
    body: _Value | None = None


class _Scope(_Message):
    name: str | None = None


class _ScopeGroup(_Message, Generic[T]):
    scope: _Scope | None = None
    spans: list[T] | None = None
    log_records: list[T] | None = None


class _ResourceGroup(_Message, Generic[T]):
    resource: T = None  # type: ignore[assignment]
    scope_spans: list[_ScopeGroup[T]] | None = None
    scope_logs: list[_ScopeGroup[T]] | None = None


class _Request(_Message, Generic[T]):
    """Resources, spans and log records stay undecoded, so that a bad one cannot refuse the others."""

    resource_spans: list[_ResourceGroup[T]] | None = None
    resource_logs: list[_ResourceGroup[T]] | None = None


_decode_request = msgspec.json.Decoder(_Request[Raw]).decode


def read_spans(body: bytes) -> Iterator[Span | Invalid]:
    return _read_items(_request(body).resource_spans or [], _span)


def read_logs(body: bytes) -> Iterator[Span | Invalid]:
    return _read_items(_request(body).resource_logs or [], _log_record)


def success(rejected: int, message: str, member: str) -> bytes:
    """`member` is the name under which the answer counts what was rejected."""
    partial = {member: str(rejected), "errorMessage": message}
    return msgspec.json.encode({"partialSuccess": partial} if message else {})


def failure(message: str) -> bytes:
    return msgspec.json.encode({"message": message})


def _request(body: bytes) -> _Request[Any]:
    if len(body) > _FREE_COMMAS and body.count(b",") > max(_FREE_COMMAS, len(body) // _BYTES_A_COMMA):
        raise TooLarge("The request has too many JSON values for its size. Send it in protobuf.")
    try:
        return _decode_request(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        wire.check_containers(body, "body")
    try:
        # msgspec refuses a whole body for one NaN or half a surrogate pair; `json` lets them through.
        return wire.convert(json.loads(body), _Request[Any], "body")
    except (ValueError, RecursionError):
        # This fails as well, and says where.
        return wire.decode(body, _Request[Raw], "body")


def _read_items(
    groups: list[_ResourceGroup[Any]], read: Callable[[Any, Attributes, str], Span]
) -> Iterator[Span | Invalid]:
    budget = Budget()
    budget.count_groups(len(groups))
    for group in groups:
        resource, scopes = _resource(group.resource), group.scope_spans or group.scope_logs or []
        budget.count_groups(len(scopes))
        for scope in scopes:
            items = scope.spans or scope.log_records or []
            budget.count_spans(len(items), {} if isinstance(resource, Invalid) else resource)
            producer = (scope.scope and scope.scope.name) or ""
            for sent in items:
                try:
                    yield resource if isinstance(resource, Invalid) else read(sent, resource, producer)
                except Invalid as problem:
                    yield problem


def _read(sent: Any, kind: type[T], root: str) -> T:
    return wire.decode(sent if isinstance(sent, Raw) else json.dumps(sent).encode(), kind, root)


def _resource(sent: Any) -> Attributes | Invalid:
    try:
        resource = _read(sent, _Attributed | None, "resource")  # type: ignore[arg-type]
    except Invalid as problem:
        return problem
    return inherited(resource.read_attributes()) if resource else {}


def _span(sent: Any, resource: Attributes, producer: str) -> Span:
    span = _read(sent, _Span, "span")
    status = span.status or _Status()
    return Span(
        span.trace_id.lower(),
        span.span_id.lower(),
        (span.parent_span_id or "").lower(),
        int(span.start_time_unix_nano or 0),
        int(span.end_time_unix_nano or 0),
        status.code in (ERROR_STATUS, "STATUS_CODE_ERROR"),
        int(span.dropped_attributes_count or 0) > 0,
        resource | span.read_attributes(),
        [
            Event(one.name or "", int(one.time_unix_nano or 0), one.read_attributes())
            for one in span.events or ()
        ],
        span.name or "",
        producer,
        status.message or "",
    )


def _log_record(sent: Any, resource: Attributes, producer: str) -> Span:
    record = _read(sent, _LogRecord, "logRecord")
    time = int(record.time_unix_nano or 0) or int(record.observed_time_unix_nano or 0)
    event = Event(
        record.event_name or "", time, record.read_attributes(), record.body and record.body.plain()
    )
    return logged_span(
        (record.trace_id or "").lower(), (record.span_id or "").lower(), event, resource, producer
    )

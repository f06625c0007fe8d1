"""OTLP's protobuf. A request is parsed one span at a time, since parsing it whole can take 50 times its size."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from apps.core.errors import Invalid, TooLarge
from apps.otel.spans import ERROR_STATUS, Attributes, Budget, Event, Span, inherited, logged_span

CONTENT_TYPE = "application/x-protobuf"

# Requests for traces and for logs number their fields alike: a request's resources are its field 1, and a
# resource or a scope describes itself in field 1 and lists what it holds in field 2.
_HEADER, _ITEMS = 1, 2
_VARINT, _LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
# A message up to this size is parsed without being measured first.
_SMALL = 2**20
_MOST_FIELDS = 100_000
# Attributes up to this size are parsed once for each request. Longer ones seldom repeat.
_SHORT_ATTRIBUTE = 512
_BYTES_IN_ONE_MESSAGE = 2**16
_NOT_PROTOBUF = "not an OTLP export in protobuf"


def _span_with_unparsed_attributes() -> Any:
    """Returns a copy of OTLP's `Span` message that gives each of its attributes as bytes.

    Five in six attributes of a request are the same as an earlier one, and so need not be parsed again.
    """
    original, pool = trace_pb2.Span.DESCRIPTOR, descriptor_pool.Default()
    file = FileDescriptorProto(
        name=__name__, package=__name__, syntax="proto3", dependency=[original.file.name]
    )
    original.CopyToProto(message := file.message_type.add())
    del message.nested_type[:]
    attributes = next(field for field in message.field if field.name == "attributes")
    attributes.type = FieldDescriptorProto.TYPE_BYTES
    attributes.ClearField("type_name")
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{__name__}.Span"))


_PARSED_AS = {trace_pb2.Span: _span_with_unparsed_attributes()}


def read_spans(body: bytes) -> Iterator[Span | Invalid]:
    reader = _Reader()
    for span, resource, producer in reader.items(body, trace_pb2.Span):
        status = span.status
        yield Span(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            status.code == ERROR_STATUS,
            span.dropped_attributes_count > 0,
            reader.with_unparsed(resource, span.attributes),
            reader.events(events) if (events := span.events) else [],
            span.name,
            producer,
            status.message,
        )


def read_logs(body: bytes) -> Iterator[Span | Invalid]:
    reader = _Reader()
    for record, resource, producer in reader.items(body, LogRecord):
        time = record.time_unix_nano or record.observed_time_unix_nano
        event = Event(
            record.event_name, time, reader.attributes(record.attributes), reader.value(record.body)
        )
        yield logged_span(record.trace_id.hex(), record.span_id.hex(), event, resource, producer)


def success(rejected: int, message: str, _member: str) -> bytes:
    """The answers for traces and for logs differ only in names, which protobuf does not send."""
    partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=message) if message else None
    return ExportTraceServiceResponse(partial_success=partial).SerializeToString()


def failure(message: str) -> bytes:
    """A `google.rpc.Status`. Its message is string field 2, as here, which saves a dependency."""
    return ExportTracePartialSuccess(error_message=message).SerializeToString()


class _Reader:
    def __init__(self) -> None:
        self.budget = Budget()
        self._fields_seen = 0
        self._short_pairs: dict[bytes, tuple[str, Any] | None] = {}
        self._parsed_pair, self._parsed_bytes = KeyValue(), 0

    def items(self, body: bytes, kind: Any) -> Iterator[tuple[Any, Attributes, str]]:
        """Each span or log record, with its resource's attributes and the name of its scope."""
        try:
            for group in self._split(memoryview(body))[_HEADER]:
                fields = self._split(group)
                self.budget.count_groups(1 + len(fields[_ITEMS]))
                sent = self._parse(Resource, b"".join(fields[_HEADER]))
                resource = inherited(self.attributes(sent.attributes))
                for scope in map(self._split, fields[_ITEMS]):
                    producer = self._parse(InstrumentationScope, b"".join(scope[_HEADER])).name
                    self.budget.count_spans(len(scope[_ITEMS]), resource)
                    for item in scope[_ITEMS]:
                        yield self._parse(kind, item), resource, producer
        except (DecodeError, IndexError, KeyError, RecursionError):
            raise Invalid("body", _NOT_PROTOBUF) from None

    def attributes(self, pairs: Sequence[KeyValue]) -> Attributes:
        self.budget.count_members(len(pairs))
        return {pair.key: value for pair in pairs if (value := self.value(pair.value)) not in (None, "")}

    def events(self, sent: Sequence[trace_pb2.Span.Event]) -> list[Event]:
        self.budget.count_members(len(sent))
        return [Event(one.name, one.time_unix_nano, self.attributes(one.attributes)) for one in sent]

    def with_unparsed(self, resource: Attributes, pairs: Sequence[bytes]) -> Attributes:
        """The resource's attributes, overridden by these."""
        self.budget.count_members(len(pairs))
        attributes, known = resource.copy(), self._short_pairs
        for data in pairs[:]:
            if len(data) > _SHORT_ATTRIBUTE:
                pair = self._pair(data)
            elif not (pair := known.get(data)):
                pair = known[data] = self._pair(data)
            if pair:
                attributes[pair[0]] = pair[1]
        return attributes

    def _pair(self, data: bytes) -> tuple[str, Any] | None:
        # protobuf trims the whole process's heap after so many messages are freed, so one serves for many pairs.
        # It only grows, so it cannot serve for all.
        if self._parsed_bytes > _BYTES_IN_ONE_MESSAGE:
            self._parsed_pair, self._parsed_bytes = KeyValue(), 0
        pair = self._parsed_pair
        try:
            self._parsed_bytes += pair.ParseFromString(data)
        except DecodeError:
            raise Invalid("body", _NOT_PROTOBUF) from None
        if text := pair.value.string_value:
            return pair.key, text
        value = self.value(pair.value)
        return None if value in (None, "") else (pair.key, value)

    def value(self, value: AnyValue) -> Any:
        kind = value.WhichOneof("value")
        if kind == "array_value":
            self.budget.count_members(len(value.array_value.values))
            return [self.value(item) for item in value.array_value.values]
        if kind == "kvlist_value":
            self.budget.count_members(len(value.kvlist_value.values))
            return {pair.key: self.value(pair.value) for pair in value.kvlist_value.values}
        if kind == "bytes_value":
            return b64encode(value.bytes_value).decode()
        return getattr(value, kind) if kind else None

    def _parse(self, kind: Any, data: bytes | memoryview) -> Any:
        if len(data) > _SMALL and self._most_members(kind.DESCRIPTOR, memoryview(data)) > _SMALL:
            raise TooLarge("One span or log record of the request has too many members.")
        return _PARSED_AS.get(kind, kind).FromString(data)

    def _most_members(self, descriptor: Any, data: memoryview) -> int:
        """How many nested messages this one can hold. Each takes two bytes or more, and strings hold none."""
        if len(data) < 1024:
            return len(data) // 2
        nested = {field.number: field.message_type for field in descriptor.fields if field.message_type}
        return sum(
            1 + self._most_members(nested[number], inner)
            for number, inner in self._fields(data)
            if number in nested
        )

    def _split(self, data: memoryview) -> dict[int, list[memoryview]]:
        fields: dict[int, list[memoryview]] = {_HEADER: [], _ITEMS: []}
        for number, inner in self._fields(data):
            fields.get(number, []).append(inner)
        return fields

    def _fields(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        """The number and the unparsed bytes of each string or message in a message."""
        position = 0
        while position < len(data):
            self._fields_seen += 1
            if self._fields_seen > _MOST_FIELDS:
                raise TooLarge("The request has too many resources, scopes, spans or attributes.")
            tag, position = _varint(data, position)
            if tag & 7 == _LENGTH_PREFIXED:
                size, position = _varint(data, position)
                yield tag >> 3, data[position : position + size]
                position += size
            elif tag & 7 == _VARINT:
                _value, position = _varint(data, position)
            else:
                position += _FIXED_SIZES[tag & 7]
            if position > len(data) or not tag >> 3:
                raise DecodeError


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """The number that starts at `position`, and where the next thing starts."""
    number = 0
    for shift in range(0, 70, 7):
        byte, position = data[position], position + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, position
    raise DecodeError

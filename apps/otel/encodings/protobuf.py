from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from apps.core.errors import Invalid
from apps.otel.spans import ERROR_STATUS, EXPOSURE, READ_PREFIXES, Attributes, Event, Span, size_of

CONTENT_TYPE = "application/x-protobuf"


def read_spans(body: bytes) -> Iterator[Span | Invalid]:
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise Invalid("body", "not an ExportTraceServiceRequest in protobuf") from None
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        inherited_bytes = size_of(resource)
        for scope in group.scope_spans:
            for span in scope.spans:
                attributes = resource | _attributes(span.attributes)
                exposures = [
                    Event(event.time_unix_nano, _attributes(event.attributes))
                    for event in span.events
                    if event.name == EXPOSURE
                ]
                if span.name == EXPOSURE:
                    exposures.append(Event(span.start_time_unix_nano, attributes))
                yield Span(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex(),
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.code == ERROR_STATUS,
                    span.dropped_attributes_count > 0,
                    attributes,
                    exposures,
                    inherited_bytes,
                )


def success(rejected: int, message: str) -> bytes:
    partial = ExportTracePartialSuccess(rejected_spans=rejected, error_message=message) if message else None
    return ExportTraceServiceResponse(partial_success=partial).SerializeToString()


def failure(message: str) -> bytes:
    """A `google.rpc.Status`. Its message is string field 2, as here, which saves a dependency."""
    return ExportTracePartialSuccess(error_message=message).SerializeToString()


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {
        key: value
        for pair in pairs
        if (key := pair.key).startswith(READ_PREFIXES)
        and (value := pair.value.string_value or _value(pair.value)) not in (None, "")
    }


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _value(pair.value) for pair in value.kvlist_value.values}
    if kind == "bytes_value":
        return b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None

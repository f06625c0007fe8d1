"""Receives OTLP over HTTP. Its statuses and bodies follow the OTLP specification, unlike other routes."""

from types import ModuleType

import msgspec
from django.http import HttpResponse
from django.urls import path

from apps.access.rules import Action
from apps.api.bodies import MIB, Limits
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import Invalid, Problem
from apps.otel.encodings import json, protobuf
from apps.otel.intake import Report, take_spans

ENCODINGS = {json.CONTENT_TYPE: json, protobuf.CONTENT_TYPE: protobuf}
# An SDK exports up to 512 spans at once, each of which may hold a whole prompt two or three times.
LIMITS = Limits(64 * MIB, 64 * MIB)


class UnsupportedMediaType(Problem):
    status, code = 415, "unsupported_media_type"


class OtlpView(ApiView):
    def handle_exception(self, exc: Exception) -> HttpResponse:  # type: ignore[override]
        response = super().handle_exception(exc)
        problem = msgspec.json.decode(response.content)
        encoding = ENCODINGS.get(self.request._request.content_type or "", json)
        response.content = encoding.failure(f"{problem['code']}: {problem['detail']}")
        response["Content-Type"], response["Content-Length"] = encoding.CONTENT_TYPE, len(response.content)
        if isinstance(exc, Invalid):
            response.status_code = 400
        return response


class Traces(OtlpView):
    @route(Action.SEND_TURNS, feature="turns", limits=LIMITS)
    def post(self, caller: Caller, body: bytes) -> HttpResponse:
        """Record an agent's OpenTelemetry spans as turns, from an OTLP export in protobuf or JSON."""
        encoding = _encoding_of(caller)
        return _answer(encoding, take_spans(caller.key.source, encoding.read_spans(body)), "rejectedSpans")


class Logs(OtlpView):
    @route(Action.SEND_TURNS, feature="turns", limits=LIMITS)
    def post(self, caller: Caller, body: bytes) -> HttpResponse:
        """Add the messages in OpenTelemetry log records to the model calls that they belong to."""
        encoding = _encoding_of(caller)
        return _answer(
            encoding, take_spans(caller.key.source, encoding.read_logs(body)), "rejectedLogRecords"
        )


def _encoding_of(caller: Caller) -> ModuleType:
    if encoding := ENCODINGS.get(caller.request.content_type or ""):
        return encoding
    raise UnsupportedMediaType(f"Send `Content-Type` {' or '.join(ENCODINGS)}.")


def _answer(encoding: ModuleType, report: Report, member: str) -> HttpResponse:
    answer = encoding.success(len(report.rejected), report.message, member)
    return HttpResponse(answer, encoding.CONTENT_TYPE, headers={"Content-Length": len(answer)})


# An exporter adds `/v1/traces` or `/v1/logs` to its endpoint, which is the console's address or `/v1/otel`.
urlpatterns = [
    path(f"{prefix}v1/{signal}", view.as_view())
    for prefix in ("", "v1/otel/")
    for signal, view in (("traces", Traces), ("logs", Logs))
]

"""Receives OTLP over HTTP. Its statuses and bodies follow the OTLP specification, unlike other routes."""

import msgspec
from django.http import HttpResponse
from django.urls import path

from apps.access.rules import Action
from apps.api.bodies import MIB, Limits
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import Invalid, Problem
from apps.otel.encodings import json, protobuf
from apps.otel.intake import take_spans

ENCODINGS = {json.CONTENT_TYPE: json, protobuf.CONTENT_TYPE: protobuf}


class UnsupportedMediaType(Problem):
    status, code = 415, "unsupported_media_type"


class Traces(ApiView):
    @route(Action.SEND_TURNS, feature="turns", limits=Limits(16 * MIB, 16 * MIB))
    def post(self, caller: Caller, body: bytes) -> HttpResponse:
        """Record OpenTelemetry `gen_ai` spans as turns, from an OTLP export in protobuf or JSON."""
        encoding = ENCODINGS.get(caller.request.content_type or "")
        if not encoding:
            raise UnsupportedMediaType(f"Send `Content-Type` {' or '.join(ENCODINGS)}.")
        report = take_spans(caller.key.source, encoding.read_spans(body))
        return HttpResponse(encoding.success(len(report.rejected), report.message), encoding.CONTENT_TYPE)

    def handle_exception(self, exc: Exception) -> HttpResponse:  # type: ignore[override]
        response = super().handle_exception(exc)
        problem = msgspec.json.decode(response.content)
        encoding = ENCODINGS.get(self.request._request.content_type or "", json)
        response.content = encoding.failure(f"{problem['code']}: {problem['detail']}")
        response["Content-Type"], response["Content-Length"] = encoding.CONTENT_TYPE, len(response.content)
        if isinstance(exc, Invalid):
            response.status_code = 400
        return response


urlpatterns = [path("v1/otel/v1/traces", Traces.as_view())]

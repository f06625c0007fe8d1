"""Health checks and metrics, for an operator's monitoring tools."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from apps.api.responses import json_response, problem_response
from apps.core.errors import NotFound, Unauthenticated, Unavailable
from apps.operations.health import database_answers
from apps.operations.metrics import ConsoleCollector


@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return json_response({"status": "ok"})


@require_safe
def readyz(request: HttpRequest) -> HttpResponse:
    if database_answers():
        return json_response({"status": "ok"})
    return problem_response(Unavailable("The database does not answer.", retry_after=2))


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return problem_response(NotFound("Set NIADRA_METRICS_TOKEN to serve metrics."))
    if not constant_time_compare(
        request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    ):
        return problem_response(Unauthenticated("Send `Authorization: Bearer` with the metrics token."))
    return HttpResponse(generate_latest(ConsoleCollector()), CONTENT_TYPE_LATEST)


urlpatterns = [path("healthz", healthz, name="healthz"), path("readyz", readyz), path("metrics", metrics)]

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe

from apps.api.responses import json_response


@require_safe
def healthz(request: HttpRequest) -> HttpResponse:
    return json_response({"status": "ok"})


urlpatterns = [path("healthz", healthz, name="healthz")]

from django.http import HttpRequest, HttpResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from apps.api.responses import problem_response
from apps.core.errors import NotFound

# Intake comes first because the resolver tries them in order.
AREAS = [
    "intake",
    "context",
    "discovery",
    "health",
    "turns",
    "feed",
    "projects",
    "people",
    "sources",
    "config",
]


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    """Never a redirect: the SDK would take it for success and drop its data."""
    return problem_response(NotFound("This server has no such route."))


urlpatterns = [
    *(path("", include(f"apps.api.views.{area}")) for area in AREAS),
    re_path(r"^/*v1(?:/|$)", unknown_route),
]

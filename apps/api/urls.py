from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from apps.api import views
from apps.api.responses import problem_response
from apps.api.views import intake
from apps.core.errors import NotFound
from apps.core.modules import modules_of


@csrf_exempt
def unknown_route(request: HttpRequest) -> HttpResponse:
    """Answers 404 and never redirects, because the SDK would take a redirect for success and drop its data."""
    return problem_response(NotFound("This server has no such route."))


urlpatterns = [
    # Intake has the most traffic and Django tries routes in order, so it comes first.
    *intake.urlpatterns,
    *(route for module in modules_of(views) if module is not intake for route in module.urlpatterns),
    re_path(r"^[/]*v1(?:/|$)", unknown_route),
]

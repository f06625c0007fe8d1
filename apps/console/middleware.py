from contextlib import suppress
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.utils.cache import add_never_cache_headers

from apps.access.selectors import has_second_factor
from apps.access.sessions import came_by_sso
from apps.console.posting.unsent import remember_person
from apps.core.errors import Problem
from apps.core.middleware import Handler

# These paths skip the checks below. They use no cookies and make no links, and refusing an unknown host name
# would make the SDK drop its batch.
NOT_PAGES = ("/v1/", "/healthz", "/readyz", "/metrics")
OPEN_BEFORE_SECOND_FACTOR = (
    "mfa_activate_totp",
    "mfa_add_webauthn",
    "account_reauthenticate",
    "account_logout",
)


class PageMiddleware:
    """Checks the host name and the second factor, sets the reader's time zone, and shows refusals as pages."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(NOT_PAGES):
            return self.get_response(request)
        try:
            request.get_host()
        except DisallowedHost:
            advice = (
                "Use NIADRA_PUBLIC_URL." if settings.PUBLIC_URL else "Set NIADRA_PUBLIC_URL to this address."
            )
            return HttpResponseBadRequest(
                f"The console does not answer to this host name. {advice}", "text/plain"
            )
        user = request.user
        must_enrol = user.is_authenticated and not came_by_sso(request) and not has_second_factor(user)
        if must_enrol and request.path not in map(reverse, OPEN_BEFORE_SECOND_FACTOR):
            return redirect("mfa_activate_totp")
        with timezone.override(_zone_of(request)):
            response = self.get_response(request)
        remember_person(request, response)
        add_never_cache_headers(response)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return refusal_page(request, exception) if isinstance(exception, Problem) else None


def refusal_page(request: HttpRequest, problem: Problem) -> HttpResponse:
    return render(request, "refused.html", {"problem": problem}, status=problem.status)


def _zone_of(request: HttpRequest) -> ZoneInfo:
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(request.COOKIES.get("zone", "UTC"))
    return ZoneInfo("UTC")

from functools import lru_cache
from typing import cast

from django.conf import settings
from django.core.handlers.exception import convert_exception_to_response
from django.http import HttpRequest, HttpResponseBase
from django.urls import resolve
from django.utils import translation

from apps.core.middleware import Handler

_API_PATHS = ("/v1/", "/mcp", "/scim/v2")


def _speak_callers_language(request: HttpRequest) -> None:
    """Agents name none, and looking for one is slow. The thread may still have that of its last request."""
    if "HTTP_ACCEPT_LANGUAGE" in request.META or "HTTP_COOKIE" in request.META:
        translation.activate(translation.get_language_from_request(request))
    elif translation.get_language() != settings.LANGUAGE_CODE:
        translation.deactivate()


def skip_page_middleware(get_response: Handler) -> Handler:
    """Calls an API route at once. The middleware after this one is for pages: static files, sessions and forms."""
    # Django tries well over a hundred routes in order, and agents ask for the same few paths.
    resolved = lru_cache(maxsize=64)(resolve)

    def call_route(request: HttpRequest) -> HttpResponseBase:
        _speak_callers_language(request)
        request.resolver_match = match = resolved(request.path_info)
        return match.func(request, *match.args, **match.kwargs)

    routes = cast(Handler, convert_exception_to_response(call_route))
    return lambda request: (routes if request.path_info.startswith(_API_PATHS) else get_response)(request)

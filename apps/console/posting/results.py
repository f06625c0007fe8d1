"""Gives the page that answers a form an address of its own, so that Reload and Back show it and send nothing."""

import secrets
from datetime import timedelta
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import SimpleTemplateResponse
from django.utils.encoding import escape_uri_path

from apps.core import stash

LIFETIME = timedelta(minutes=15)
PARAMETER = "result"


class _Page(msgspec.Struct):
    status: int
    content: bytes


def take_token(request: HttpRequest) -> str:
    """Removes it from the request, so that no view or link takes it for a part of its own query."""
    if PARAMETER not in request.GET:
        return ""
    query = request.GET.copy()
    token = query.pop(PARAMETER)[-1]
    request.GET, request.META["QUERY_STRING"] = query, query.urlencode()  # type: ignore[assignment]
    return token


def redirect_to_result(
    request: HttpRequest, response: HttpResponseBase, space_id: UUID | None
) -> HttpResponseBase:
    """Anything but a whole page that answers a form on one of our pages is returned as it is."""
    from_a_page = "csrfmiddlewaretoken" in request.POST and "HX-Request" not in request.headers
    is_page = (
        response.get("Content-Type", "").startswith("text/html") and "Content-Disposition" not in response
    )
    if not (from_a_page and is_page and isinstance(response, HttpResponse)) or "Location" in response:
        return response
    if isinstance(response, SimpleTemplateResponse):
        response.render()
    query = request.GET.copy()
    query[PARAMETER] = token = secrets.token_urlsafe(16)
    stash.put(_name(request, token), _Page(response.status_code, response.content), LIFETIME, space_id)
    return HttpResponse(
        status=303, headers={"Location": f"{escape_uri_path(request.path)}?{query.urlencode()}"}
    )


def stored_result(request: HttpRequest, token: str) -> HttpResponse | None:
    page = stash.get(_name(request, token), _Page)
    return HttpResponse(page.content, status=page.status) if page else None


def _name(request: HttpRequest, token: str) -> str:
    """Only the session that sent the form gets its result, and only behind the same page's access check."""
    return f"result:{request.session.session_key}:{request.path}:{token}"

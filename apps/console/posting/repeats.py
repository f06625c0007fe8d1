"""Makes a form act once, however often a browser sends it.

Django writes a different CSRF token into every page that it renders. So two posts with the same token, address and
content come from one showing of one form: a double click, or a return to it with Back.
"""

import hashlib
import time
from datetime import timedelta
from http.cookies import SimpleCookie
from itertools import chain

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from apps.console.middleware import NOT_PAGES
from apps.core import stash
from apps.core.middleware import Handler

REMEMBERED_FOR = timedelta(hours=12)
# A repeat within this time is a double click, and gets the first answer as if it were its own.
DOUBLE_CLICK_SECONDS = 30
_POLL_SECONDS = 0.1


class _Answer(msgspec.Struct):
    """It has no location while the first request runs, or after that one crashed."""

    at: float
    location: str = ""
    cookies: list[str] = []


def act_once(get_response: Handler) -> Handler:
    """It comes before the session middleware, so that a repeated sign-in gets the cookies of the first."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not (name := _name_of(request)):
            return get_response(request)
        while not stash.add(name, _Answer(time.time()), REMEMBERED_FOR):
            first = stash.get(name, _Answer)
            if first and (first.location or first.at + DOUBLE_CLICK_SECONDS < time.time()):
                return _repeat(request, first)
            time.sleep(_POLL_SECONDS)

        response = get_response(request)
        if location := response.get("Location"):
            cookies = [cookie.OutputString() for cookie in response.cookies.values()]
            stash.put(name, _Answer(time.time(), location, cookies), REMEMBERED_FOR)
        elif response.status_code < 500:
            # Whatever acts ends in a redirect. This was a download or a refusal, and may be asked for again.
            stash.delete(name)
        return response

    return middleware


def _name_of(request: HttpRequest) -> str | None:
    if request.method != "POST" or request.path_info.startswith(NOT_PAGES) or "HX-Request" in request.headers:
        return None
    secret = request.COOKIES.get(settings.CSRF_COOKIE_NAME)
    if not secret or len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return None
    session = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    content = hashlib.sha256(
        repr((secret, session, request.get_full_path(), list(request.POST.lists()))).encode()
    )
    for upload in chain.from_iterable(map(request.FILES.getlist, request.FILES)):
        for chunk in upload.chunks():
            content.update(chunk)
        upload.seek(0)
    return f"post:{content.hexdigest()}"


def _repeat(request: HttpRequest, first: _Answer) -> HttpResponse:
    if first.location and time.time() - first.at < DOUBLE_CLICK_SECONDS:
        response = HttpResponse(status=303, headers={"Location": first.location})
        for cookie in first.cookies:
            response.cookies.update(SimpleCookie(cookie))
    else:
        # The first answer's messages may have stopped being true since, so they are not shown again.
        response = render(request, "posting/already_sent.html", {"location": first.location}, status=409)
    add_never_cache_headers(response)
    return response

"""Keeps a form that was sent after its session had ended, for its author to send once they have signed in."""

import secrets
from datetime import timedelta

import msgspec
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render, resolve_url
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views import csrf
from django_htmx.http import HttpResponseClientRedirect

from apps.core import stash

LIFETIME = timedelta(hours=1)
# It outlives the session, and names the person who last used this browser, with a secret of the browser's own.
_COOKIE = f"{settings.SESSION_COOKIE_NAME}_last"
_COOKIE_AGE = timedelta(days=30)


class UnsentForm(msgspec.Struct):
    address: str
    fields: list[tuple[str, str]]
    had_files: bool


def remember_person(request: HttpRequest, response: HttpResponseBase) -> None:
    if request.user.is_authenticated and not _is_last_person(request):
        response.set_signed_cookie(
            _COOKIE,
            f"{request.user.pk}.{secrets.token_urlsafe(16)}",
            max_age=_COOKIE_AGE,
            path=settings.SESSION_COOKIE_PATH,
            secure=settings.SESSION_COOKIE_SECURE,
            httponly=True,
            samesite="Lax",
        )


def ask_to_sign_in(request: HttpRequest) -> HttpResponse:
    if "HX-Request" not in request.headers:
        return redirect_to_login(_keep(request) or request.get_full_path())
    if request.method == "POST":
        # Leaving for the sign-in page now would lose what the person is typing.
        return render(request, "posting/_signed_out.html")
    page = request.headers.get("HX-Current-URL", "")
    is_ours = url_has_allowed_host_and_scheme(page, {request.get_host()})
    return HttpResponseClientRedirect(
        redirect_to_login(page).url if is_ours else resolve_url(settings.LOGIN_URL)
    )


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """A sign-in in another tab outdates the tokens of open forms. Such a form is kept if our own page sent it."""
    from_our_page = request.headers.get("Sec-Fetch-Site") == "same-origin" or (
        request.headers.get("Origin") == f"{request.scheme}://{request.get_host()}"
    )
    is_page = request.resolver_match and hasattr(request.resolver_match.func, "action")
    if from_our_page and is_page:
        if "HX-Request" in request.headers:
            return render(request, "posting/_signed_out.html")
        if address := _keep(request):
            return redirect(address)
    return csrf.csrf_failure(request, reason)


def find(request: HttpRequest, token: str) -> UnsentForm | None:
    return stash.get(_name(request, token), UnsentForm) if _is_last_person(request) else None


def forget_if_sent(request: HttpRequest) -> None:
    """Otherwise Back would offer to send it a second time."""
    if token := request.POST.get("unsent"):
        stash.delete(_name(request, token))


def _keep(request: HttpRequest) -> str | None:
    """Returns the address of the page that offers to send it."""
    if request.method != "POST" or not _last_person(request):
        return None
    fields = [
        (name, value)
        for name, values in request.POST.lists()
        for value in values
        if name != "csrfmiddlewaretoken" and "password" not in name
    ]
    token = secrets.token_urlsafe(16)
    stash.put(
        _name(request, token), UnsentForm(request.get_full_path(), fields, bool(request.FILES)), LIFETIME
    )
    return reverse("unsent_form", args=[token])


def _last_person(request: HttpRequest) -> str:
    return request.get_signed_cookie(_COOKIE, default="") or ""


def _is_last_person(request: HttpRequest) -> bool:
    return _last_person(request).startswith(f"{request.user.pk}.")


def _name(request: HttpRequest, token: str) -> str:
    return f"unsent:{_last_person(request)}:{token}"

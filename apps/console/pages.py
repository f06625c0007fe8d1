"""Checks access to pages. A view's `space` argument is a loaded `Space` in which the person has a role."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.core.exceptions import ReauthenticationRequired
from django.contrib import messages
from django.http import HttpRequest, HttpResponseBase, HttpResponseNotAllowed
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import Action
from apps.access.services.people import remember_language
from apps.access.sessions import signed_in_recently
from apps.console.middleware import refusal_page
from apps.console.posting import results, unsent
from apps.core.errors import NotFound, Problem
from apps.spaces.models import Space

View = Callable[..., HttpResponseBase]

GET = ("GET", "HEAD")
POST = ("POST",)
FORM = GET + POST


class PageRequest(HttpRequest):
    user: User
    person: Person
    space: Space | None
    LANGUAGE_CODE: str


def page(action: Action | None, methods: tuple[str, ...] = GET) -> Callable[[View], View]:
    """Makes a view require `action`. If that is None, anyone who is signed in may open the page."""

    def decorate(view: View) -> View:
        @wraps(view)
        def gated(request: PageRequest, **path: Any) -> HttpResponseBase:
            token = results.take_token(request)
            if not request.user.is_authenticated:
                return unsent.ask_to_sign_in(request)
            wants_result = bool(token) and request.method == "GET"
            if not (request.method in methods or wants_result):
                return HttpResponseNotAllowed(methods)
            request.person = Person(request.user)
            remember_language(request.user, request.LANGUAGE_CODE)
            request.space = None
            if "space" in path:
                request.space = path["space"] = _space_of(request.person, path["space"])
            if action:
                request.person.require(action, request.space)
            if wants_result:
                return results.stored_result(request, token) or _after_the_result(request, methods)
            unsent.forget_if_sent(request)
            try:
                response = view(request, **path)
            except Problem as problem:
                response = refusal_page(request, problem)
            return results.redirect_to_result(request, response, request.space.id if request.space else None)

        gated.action = action  # type: ignore[attr-defined]
        gated.methods = methods  # type: ignore[attr-defined]
        return gated

    return decorate


def _after_the_result(request: PageRequest, methods: tuple[str, ...]) -> HttpResponseBase:
    messages.info(request, _("That result is no longer kept. Nothing was sent again."))
    if "GET" in methods:
        return redirect(request.get_full_path())
    return redirect("space", request.space.slug) if request.space else redirect("home")


def require_recent_sign_in(request: PageRequest) -> None:
    """Asks the person to prove who they are if that was over 5 minutes ago, then carries on with this request."""
    if signed_in_recently(request):
        return
    if request.method == "POST" and request.GET:
        # allauth can resume a POST only at an address with no query string. It saves `request.GET`
        # separately, so nothing is lost.
        request.META["QUERY_STRING"] = ""
    raise ReauthenticationRequired


def _space_of(person: Person, slug: str) -> Space:
    for space in person.spaces:
        if space.slug == slug:
            return space
    raise NotFound(_("There is no such space."))

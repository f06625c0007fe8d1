"""Checks access to pages. A view's `space` argument is a loaded `Space` in which the person has a role."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.core.exceptions import ReauthenticationRequired
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import Action
from apps.access.sessions import signed_in_recently
from apps.core.errors import NotFound
from apps.spaces.models import Space

View = Callable[..., HttpResponseBase]

GET = ("GET", "HEAD")
POST = ("POST",)
FORM = GET + POST


class PageRequest(HttpRequest):
    user: User
    person: Person
    space: Space | None


def page(action: Action | None, methods: tuple[str, ...] = GET) -> Callable[[View], View]:
    """Makes a view require `action`. If that is None, anyone who is signed in may open the page."""

    def decorate(view: View) -> View:
        @login_required
        @require_http_methods(methods)
        @wraps(view)
        def gated(request: PageRequest, **path: Any) -> HttpResponseBase:
            request.person = Person(request.user)
            request.space = None
            if "space" in path:
                request.space = path["space"] = _space_of(request.person, path["space"])
            if action:
                request.person.require(action, request.space)
            return view(request, **path)

        gated.action = action  # type: ignore[attr-defined]
        gated.methods = methods  # type: ignore[attr-defined]
        return gated

    return decorate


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

"""The search box of the lists. What was typed stays on the server, and addresses carry only a token for it."""

import secrets
from datetime import timedelta

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from apps.console.pages import PageRequest
from apps.console.viewer.filters import ListFilter
from apps.core import stash
from apps.spaces.models import Space

LIFETIME = timedelta(hours=8)


def remember(request: PageRequest, space: Space, text: str) -> str:
    """Returns the token. An erasure in the space deletes the text, which may name the customer."""
    token = secrets.token_urlsafe(16)
    stash.put(_name(request, space, token), text, LIFETIME, space.id)
    return token


def typed_text(request: PageRequest, space: Space, chosen: ListFilter) -> str | None:
    return stash.get(_name(request, space, chosen.search), str) if chosen.search else None


def without_lost_search(request: PageRequest, chosen: ListFilter) -> HttpResponse:
    messages.warning(
        request,
        _(
            "That search is no longer kept, or was made in another session. Type it again to narrow this list."
        ),
    )
    return redirect(f"{request.path}?{chosen.query(search=None)}")


def _name(request: PageRequest, space: Space, token: str) -> str:
    return f"search:{request.session.session_key}:{space.id}:{token}"

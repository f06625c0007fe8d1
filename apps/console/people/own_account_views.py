"""The pages where people manage their own account."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.i18n import set_language

from apps.access import selectors
from apps.access.services.people import sign_out_everywhere
from apps.access.services.tokens import issue_token, revoke_token
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.console.people.forms import TokenForm
from apps.console.people.wording import Wording
from apps.core.links import public_url


@page(None)
def account(request: PageRequest) -> HttpResponse:
    wording = Wording()
    context = {
        "standing": selectors.standing_of(request.user),
        "grants": [wording.grant(grant) for grant in selectors.grants_of(request.user)],
    }
    return render(request, "account/home.html", context)


@page(None, FORM)
def tokens(request: PageRequest) -> HttpResponse:
    person, secret = request.person, None
    form = TokenForm.of(request, spaces=person.spaces)
    if form.is_valid():
        require_recent_sign_in(request)
        with form.showing_refusals():
            secret = issue_token(person.user, **form.cleaned_data, actor=person.actor)
            form = TokenForm(spaces=person.spaces)
    context = {
        "form": form,
        "secret": secret,
        "base_url": public_url(request),
        "tokens": selectors.live_tokens(person.user),
    }
    return render(request, "account/tokens.html", context)


@page(None, POST)
def token_revoke(request: PageRequest, token_id: UUID) -> HttpResponse:
    revoke_token(selectors.token_of(request.user, token_id), actor=request.person.actor)
    messages.success(request, _("The token is revoked."))
    return redirect("account_tokens")


@page(None)
def history(request: PageRequest) -> HttpResponse:
    found = selectors.history_of(request.user, request.GET.get("cursor"))
    return render(request, "account/history.html", {"history": Wording().history(found.items), "page": found})


@page(None, POST)
def sign_out(request: PageRequest) -> HttpResponse:
    sign_out_everywhere(request.user, actor=request.person.actor)
    messages.success(request, _("Your sessions and tokens have ended."))
    return redirect("account_login")


urlpatterns = [
    # allauth sends people to this name once they have changed their second factor.
    path("account/", account, name="mfa_index"),
    path("account/tokens/", tokens, name="account_tokens"),
    path("account/tokens/<uuid:token_id>/revoke/", token_revoke, name="account_token_revoke"),
    path("account/history/", history, name="account_history"),
    path("account/sign-out-everywhere/", sign_out, name="account_sign_out_everywhere"),
    path("account/language/", set_language, name="set_language"),
]

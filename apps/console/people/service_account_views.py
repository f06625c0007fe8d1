"""Accounts for programs that keep the settings as code."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _

from apps.access import selectors
from apps.access.gate import Person
from apps.access.rules import Action
from apps.access.services.people import add_service_account
from apps.access.services.tokens import issue_token
from apps.console.confirming import Confirmation
from apps.console.pages import FORM, PageRequest, page, require_recent_sign_in
from apps.console.people.forms import ServiceAccountForm, TokenForm
from apps.core.errors import Conflict, NotFound


@page(Action.MANAGE_ORGANISATION, FORM)
def service_account_new(request: PageRequest) -> HttpResponse:
    form = ServiceAccountForm.of(request)
    consequences = [
        _("It can read settings and propose changes, from a CI job. It can never approve, or read a turn."),
        _("Under the two-person rule, its integration role over production waits for a second person."),
    ]

    def add(name: str, **_role: object) -> HttpResponse:
        require_recent_sign_in(request)
        return redirect("person", add_service_account(name, form.bindings(), actor=request.person.actor).id)

    heading = _("Add a service account")
    return Confirmation(heading, consequences, heading, reverse("people"), _("People")).respond(
        request, form, add
    )


@page(Action.MANAGE_ORGANISATION, FORM)
def service_account_token(request: PageRequest, user_id: UUID) -> HttpResponse:
    if not (account := selectors.person(user_id)).is_service:
        raise NotFound(_("There is no such service account."))
    if not (spaces := Person(account).spaces):
        raise Conflict(_("This account is deactivated, or has no role in force yet."))
    consequences = [
        _(
            "You count as an author of whatever it proposes, so in production you cannot approve its sensitive changes."
        ),
        _("It stops working if you are deactivated or signed out everywhere."),
    ]

    def issue(**typed: Any) -> HttpResponse:
        require_recent_sign_in(request)
        secret = issue_token(account, **typed, actor=request.person.actor)
        return render(request, "people/service_token.html", {"subject": account, "secret": secret})

    button, back_url = _("Issue token"), reverse("person", args=[account.id])
    confirmation = Confirmation(f"{button}: {account.email}", consequences, button, back_url, account.email)
    return confirmation.respond(request, TokenForm.of(request, spaces=spaces), issue)


urlpatterns = [
    path("people/service-accounts/new/", service_account_new, name="service_account_new"),
    path("people/<uuid:user_id>/tokens/new/", service_account_token, name="service_account_token"),
]

"""A space's requests, and one request with everything that can be done to it."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _

from apps.access.bindings import bindings_of
from apps.access.models import AccessRequest
from apps.access.request_summaries import summary_of
from apps.access.rules import Action
from apps.access.services import decisions
from apps.access.ties import Ties
from apps.access.two_person import Override
from apps.approvals import consequences, notices, requests, selectors, services
from apps.console.approvals.forms import CommentForm, RejectionForm
from apps.console.approvals.presenters import row_of
from apps.console.approvals.request_wording import cautions_of, effects_of, source_changes_of
from apps.console.navigation import current_space
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.console.people.wording import Wording
from apps.core.db.paging import paginate
from apps.core.errors import Conflict, Forbidden
from apps.spaces.models import Space


@page(Action.CONFIGURE)
def request_list(request: PageRequest, space: Space) -> HttpResponse:
    found = requests.requests_in(request.person, space)
    listed = paginate(found, selectors.NEWEST_FIRST, request.GET.get("cursor"), limit=25)
    return render(
        request, "approvals/requests.html", {"page": listed, "rows": list(map(row_of, listed.items))}
    )


@page(None, FORM)
def request_detail(request: PageRequest, request_id: UUID) -> HttpResponse:
    """Shows a request. A POST to this page rejects it."""
    asked, form = _asked(request, request_id), RejectionForm.of(request)
    if form.is_valid():
        return _act(
            request,
            asked,
            lambda: decisions.reject(asked, reason=form.cleaned_data["reason"], reviewer=request.person),
        )
    return _show(request, asked, rejection=form)


@page(None)
def request_consequences(request: PageRequest, request_id: UUID) -> HttpResponse:
    asked = _asked(request, request_id)
    found = consequences.consequences_of_request(asked) if asked.is_pending else None
    return render(request, "approvals/_request_consequences.html", {"found": found})


@page(None, POST)
def comment(request: PageRequest, request_id: UUID) -> HttpResponse:
    asked, form = _asked(request, request_id), CommentForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            services.comment_on_request(asked, form.cleaned_data["text"], author=request.person)
            return redirect("request", asked.id)
    return _show(request, asked, comment_form=form)


@page(None, POST)
def approve(request: PageRequest, request_id: UUID) -> HttpResponse:
    asked = _asked(request, request_id)

    def act() -> None:
        require_recent_sign_in(request)
        if decisions.approve(asked, approver=request.person).is_pending:
            messages.info(request, _("It is approved in your spaces, and waits for another space."))

    return _act(request, asked, act)


@page(None, POST)
def withdraw(request: PageRequest, request_id: UUID) -> HttpResponse:
    asked = _asked(request, request_id)
    return _act(request, asked, lambda: decisions.withdraw(asked, author=request.person))


@page(None, POST)
def object_to(request: PageRequest, request_id: UUID) -> HttpResponse:
    asked = _asked(request, request_id)
    return _act(request, asked, lambda: decisions.object_to(asked, subject=request.person))


def _asked(request: PageRequest, request_id: UUID) -> AccessRequest:
    return requests.request_among(requests.requests_for(request.person), request_id)


def _act(request: PageRequest, asked: AccessRequest, act: Callable[[], object]) -> HttpResponse:
    """A refusal is shown with the request read again, since someone may have just decided it."""
    try:
        act()
    except (Conflict, Forbidden) as refusal:
        return _show(request, _asked(request, asked.id), refusal=refusal.detail, status=refusal.status)
    return redirect("request", asked.id)


def _show(request: PageRequest, asked: AccessRequest, *, status: int = 200, **shown: Any) -> HttpResponse:
    person, subject, ties = request.person, asked.subject, Ties()
    notices.mark_read(asked, request.user)
    last_space = current_space(request, person)
    overrides = [override for consent in asked.consents.all() for override in consent.overrides]
    context = {
        "asked": asked,
        "summary": summary_of(asked),
        "effects": effects_of(asked),
        "changes": source_changes_of(asked),
        "cautions": cautions_of(asked, ties) if asked.is_pending else [],
        "held": Wording().roles(bindings_of([subject])[subject.id]) if subject else [],
        "approvers": requests.deciders_of(asked),
        "why_not": decisions.why_not_decider(person, asked, ties),
        "may_reject": decisions.may_reject(person, asked, ties),
        "overrides": msgspec.convert(overrides, list[Override]),
        "comments": selectors.comments_on(asked),
        "inbox_space": last_space if person.may(Action.CONFIGURE, last_space) else None,
        "rejection": RejectionForm(),
        "comment_form": CommentForm(),
    }
    return render(request, "approvals/request.html", context | shown, status=status)


urlpatterns = [
    path("s/<slug:space>/diffs/requests/", request_list, name="requests"),
    path("requests/<uuid:request_id>/", request_detail, name="request"),
    path("requests/<uuid:request_id>/consequences/", request_consequences, name="request_consequences"),
    path("requests/<uuid:request_id>/comment/", comment, name="request_comment"),
    path("requests/<uuid:request_id>/approve/", approve, name="request_approve"),
    path("requests/<uuid:request_id>/withdraw/", withdraw, name="request_withdraw"),
    path("requests/<uuid:request_id>/object/", object_to, name="request_object"),
]

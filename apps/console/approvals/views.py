"""The inbox, a space's diffs, and one diff with everything that can be done to it."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.models import User
from apps.access.rules import Action
from apps.approvals import consequences, notices, policy, selectors, services
from apps.approvals.changes import changes_between, json_difference
from apps.approvals.models import Diff
from apps.console.approvals.forms import CommentForm, RejectionForm
from apps.console.approvals.presenters import activity_of, approval_context, row_of
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.core.db.paging import paginate
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.spaces.models import Space


@page(Action.CONFIGURE)
def inbox(request: PageRequest, space: Space) -> HttpResponse:
    found = selectors.inbox_of(request.person)
    prefetch_related_objects(request.person.spaces, "sources")
    context = {
        # The inbox covers every space, so the banner that names one space is hidden.
        "space": None,
        "here": space,
        **{name: [row_of(diff) for diff in diffs] for name, diffs in vars(found).items()},
    }
    return render(request, "approvals/inbox.html", context)


@page(Action.CONFIGURE)
def diff_list(request: PageRequest, space: Space) -> HttpResponse:
    diffs, status = selectors.diffs_for(request.person, space), request.GET.get("status")
    if status in Diff.Status.values:
        diffs = diffs.filter(status=status)
    prefetch_related_objects([space], "sources")
    found = paginate(diffs, selectors.NEWEST_FIRST, request.GET.get("cursor"), limit=25)
    context = {"page": found, "rows": [row_of(diff) for diff in found.items], "statuses": Diff.Status.choices}
    return render(request, "approvals/list.html", context)


@page(Action.CONFIGURE, FORM)
def diff_detail(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    """Shows a diff. A POST to this page rejects it."""
    diff = selectors.diff_for(request.person, space, diff_id)
    form = RejectionForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            services.reject(diff, reason=form.cleaned_data["reason"], reviewer=request.person)
            return redirect("diff", space.slug, diff.id)
    return _show(request, diff, rejection=form)


@page(Action.CONFIGURE, POST)
def comment(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    diff = selectors.diff_for(request.person, space, diff_id)
    form = CommentForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            services.comment(diff, form.cleaned_data["text"], author=request.person)
            return redirect("diff", space.slug, diff.id)
    return _show(request, diff, comment_form=form)


@page(Action.CONFIGURE)
def diff_consequences(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    diff = selectors.diff_for(request.person, space, diff_id)
    found = consequences.consequences_of(diff) if diff.is_open else None
    return render(request, "approvals/_consequences.html", {"diff": diff, "found": found})


@page(Action.CONFIGURE, POST)
def approve(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    def act(diff: Diff) -> Diff:
        require_recent_sign_in(request)
        return services.approve(diff, approver=request.person)

    response = _act(request, space, diff_id, act, _("Approved. The change is in force."))
    from_setup = request.POST.get("from") == "setup" and response.status_code == 302
    return redirect("setup", space.slug) if from_setup else response


@page(Action.CONFIGURE, POST)
def withdraw(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    return _act(
        request, space, diff_id, lambda diff: services.withdraw(diff, author=request.person), _("Withdrawn.")
    )


@page(Action.CONFIGURE, POST)
def propose_again(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    done = _("Proposed again, on the current version.")
    return _act(
        request, space, diff_id, lambda diff: services.propose_again(diff, author=request.person), done
    )


def _act(
    request: PageRequest, space: Space, diff_id: UUID, act: Callable[[Diff], Diff], done: Any
) -> HttpResponse:
    """Runs `act` on the diff. A refusal is shown with the diff read again, since someone may have just
    decided it.
    """
    try:
        diff = act(selectors.diff_for(request.person, space, diff_id))
    except (Conflict, Forbidden, Invalid) as refusal:
        diff = selectors.diff_for(request.person, space, diff_id)
        return _show(request, diff, refusal=refusal.detail, status=refusal.status)
    messages.success(request, done)
    return redirect("diff", space.slug, diff.id)


def _show(request: PageRequest, diff: Diff, *, status: int = 200, **shown: Any) -> HttpResponse:
    space = diff.space
    notices.mark_read(diff, request.user)
    context = approval_context(diff, request.person) | {
        "may_write": diff.type in policy.writable_types(request.person, space),
        "may_reject": policy.may_reject(request.person, diff),
        "json_lines": json_difference(*diff.sides),
        "coauthors": User.objects.filter(id__in=diff.author_ids - {diff.author_id}).order_by("email"),
        "activity": activity_of(diff),
        "replacement": space.diffs.filter(replaces=diff).first(),
        "rejection": RejectionForm(),
        "comment_form": CommentForm(),
    }
    if diff.is_open:
        context["rivals"] = selectors.open_diffs(space, diff.type).exclude(id=diff.id).count()
        context["found"] = consequences.consequences_of(diff) if consequences.are_quick(diff) else None
    elif diff.is_stale:
        context |= _since_it_was_proposed(diff)
    return render(request, "approvals/diff.html", context | shown, status=status)


def _since_it_was_proposed(diff: Diff) -> dict[str, Any]:
    space, current = diff.space, diff.space.document(diff.type)
    meanwhile = {"meanwhile": changes_between(space, diff.type, diff.sides[0], current)}
    try:
        carried = selectors.on_current_version(diff)
    except Invalid as invalid:
        return meanwhile | {"cannot_carry": invalid.detail}
    return meanwhile | {"carried": changes_between(space, diff.type, current, carried)}


urlpatterns = [
    path("s/<slug:space>/diffs/", inbox, name="diffs"),
    path("s/<slug:space>/diffs/all/", diff_list, name="diff_list"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/", diff_detail, name="diff"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/consequences/", diff_consequences, name="diff_consequences"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/comment/", comment, name="diff_comment"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/approve/", approve, name="diff_approve"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/withdraw/", withdraw, name="diff_withdraw"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/propose-again/", propose_again, name="diff_propose_again"),
]

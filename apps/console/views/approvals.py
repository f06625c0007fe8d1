from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals import policy, selectors, services
from apps.console.forms import ReasonForm
from apps.console.navigation import Entry
from apps.console.pages import FORM, POST, PageRequest, page
from apps.core.paging import paginate
from apps.spaces.models import Space


@page(Action.CONFIGURE)
def diff_list(request: PageRequest, space: Space) -> HttpResponse:
    diffs = paginate(
        selectors.diffs_for(request.person, space), selectors.NEWEST_FIRST, request.GET.get("cursor")
    )
    return render(request, "approvals/list.html", {"page": diffs})


@page(Action.CONFIGURE, FORM)
def diff_detail(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    """Posting to it rejects the diff."""
    diff = selectors.diff_for(request.person, space, diff_id)
    form = ReasonForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            services.reject(diff, reason=form.cleaned_data["reason"], reviewer=request.person)
            return redirect("diff", space.slug, diff.id)
    context = {
        "diff": diff,
        "form": form,
        "changes": policy.changes_of(diff),
        "approvers": policy.approvers(diff),
        "why_not": policy.why_not_approver(request.person, diff),
    }
    return render(request, "approvals/diff.html", context)


@page(Action.CONFIGURE, POST)
def approve(request: PageRequest, space: Space, diff_id: UUID) -> HttpResponse:
    diff = services.approve(selectors.diff_for(request.person, space, diff_id), approver=request.person)
    messages.success(request, _("Approved. The change is in force."))
    return (
        redirect("setup", space.slug)
        if request.POST.get("from") == "setup"
        else redirect("diff", space.slug, diff.id)
    )


urlpatterns = [
    path("s/<slug:space>/diffs/", diff_list, name="diffs"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/", diff_detail, name="diff"),
    path("s/<slug:space>/diffs/<uuid:diff_id>/approve/", approve, name="diff_approve"),
]
NAVIGATION = [Entry("configure", 10, _("Approvals"), "git-pull-request-arrow", "diffs", Action.CONFIGURE)]

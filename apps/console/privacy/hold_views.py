from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.forms import ReasonForm
from apps.console.pages import FORM, PageRequest, page
from apps.console.privacy.forms import HoldForm, HoldReasonForm, linked_target
from apps.core.db.paging import paginate
from apps.privacy import coverage, holds, selectors
from apps.spaces.models import Space

MOST_LISTED = 20


@page(Action.HOLD_AND_ERASE, FORM)
def hold_list(request: PageRequest, space: Space) -> HttpResponse:
    """Posting to it places a hold."""
    linked = linked_target(request, space)
    form = (HoldReasonForm if linked else HoldForm).of(request)
    if form.is_valid():
        with form.showing_refusals():
            target = linked or form.target(space)
            hold = holds.place_hold(
                space, target, reason=form.cleaned_data["reason"], actor=request.person.actor
            )
            messages.success(request, _("The hold is in force."))
            return redirect("hold", space.slug, hold.id)
    status = "released" if request.GET.get("status") == "released" else "active"
    context = {
        "form": form,
        "linked": linked,
        "covering": selectors.holds_on(space, linked.key) if linked else [],
        "status": status,
        "page": paginate(
            selectors.holds_of(space, status), selectors.NEWEST_HOLDS, request.GET.get("cursor")
        ),
    }
    return render(request, "privacy/holds.html", context)


@page(Action.HOLD_AND_ERASE, FORM)
def hold_detail(request: PageRequest, space: Space, hold_id: UUID) -> HttpResponse:
    """Posting to it releases the hold."""
    hold = selectors.hold_in(space, hold_id)
    form = ReasonForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            holds.release_hold(space, hold.id, reason=form.cleaned_data["reason"], actor=request.person.actor)
            messages.success(request, _("The hold is released."))
            return redirect("hold", space.slug, hold.id)
    found = coverage.preview(space, [holds.target_of(hold)])
    context = {
        "hold": hold,
        "form": form,
        "contents": found.contents,
        "conversations": sorted(found.contents.keys)[:MOST_LISTED],
        "others": [other for other in found.holds if other.id != hold.id],
        "waiting": [] if hold.released_at else selectors.erasures_waiting_on(space, found.scope.keys),
    }
    return render(request, "privacy/hold.html", context)


urlpatterns = [
    path("s/<slug:space>/holds/", hold_list, name="holds"),
    path("s/<slug:space>/holds/<uuid:hold_id>/", hold_detail, name="hold"),
]

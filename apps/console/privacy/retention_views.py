from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.pages import FORM, PageRequest, page
from apps.console.privacy.forms import DropForm, DropRangeForm
from apps.core.db.paging import paginate
from apps.privacy import selectors
from apps.privacy.drops import preview_drop, request_drop
from apps.privacy.retention_status import retention_status_of
from apps.privacy.second_pass import model_failed_to_load
from apps.spaces.models import Space


@page(Action.HOLD_AND_ERASE)
def retention(request: PageRequest, space: Space) -> HttpResponse:
    retention = retention_status_of(space)
    drops = paginate(
        space.value_drops.select_related("source"), selectors.NEWEST_REQUESTS, request.GET.get("cursor"), 20
    )
    context = {
        "retention": retention,
        "model_failed": retention.awaiting_second_pass.count and model_failed_to_load(),
        "page": drops,
        "working": any(drop.is_working for drop in drops.items),
    }
    return render(request, "privacy/retention.html", context)


@page(Action.HOLD_AND_ERASE, FORM)
def drop_values(request: PageRequest, space: Space) -> HttpResponse:
    """The range comes from the posted form if it has one, and otherwise from the address."""
    sent = request.POST if "source" in request.POST else request.GET
    if "preview" in request.POST:
        # Only the range goes into the address. The reason may be personal.
        chosen = {name: sent[name] for name in DropRangeForm.base_fields if name in sent}
        return redirect(f"{request.path}?{urlencode(chosen)}")
    range_form, selection = DropRangeForm(sent or None, space=space), None
    if range_form.is_valid():
        with range_form.showing_refusals():
            selection = range_form.selection()
    form = DropForm.of(request) if selection else None
    if selection and form and form.is_valid():
        with form.showing_refusals():
            request_drop(selection, reason=form.cleaned_data["reason"], actor=request.person.actor)
            messages.success(request, _("The values are being dropped."))
            return redirect("retention", space.slug)
    context = {
        "range_form": range_form,
        "form": form,
        "selection": selection,
        "preview": selection and preview_drop(selection),
    }
    return render(request, "privacy/drop.html", context)


urlpatterns = [
    path("s/<slug:space>/retention/", retention, name="retention"),
    path("s/<slug:space>/retention/drop/", drop_values, name="drop_values"),
]

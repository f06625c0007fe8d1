from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.complaints import referrals
from apps.complaints.summaries import summarise
from apps.console.forms import ReasonForm
from apps.console.pages import FORM, PageRequest, page
from apps.core.db.paging import paginate
from apps.spaces.models import Space


@page(Action.HOLD_AND_ERASE)
def referral_list(request: PageRequest, space: Space) -> HttpResponse:
    waiting = "answered" not in request.GET
    order = ("created_at", "id") if waiting else ("-created_at", "-id")
    listed = paginate(referrals.referrals_in(space, waiting=waiting), order, request.GET.get("cursor"))
    summaries = summarise(space, [referral.conversation_id for referral in listed.items])
    context = {
        "page": listed,
        "rows": [(referral, summaries.get(referral.conversation_id)) for referral in listed.items],
        "waiting": waiting,
        "elsewhere": [pair for pair in referrals.waiting_counts(request.person).items() if pair[0] != space],
        "warning_days": 2,
    }
    return render(request, "complaints/referrals.html", context)


@page(Action.HOLD_AND_ERASE, FORM)
def decline(request: PageRequest, space: Space, referral_id: UUID) -> HttpResponse:
    referral, form = referrals.referral_in(space, referral_id), ReasonForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            referrals.decline(referral, reason=form.cleaned_data["reason"], actor=request.person.actor)
            messages.success(request, _("Declined. Support can read your reason."))
            return redirect("referrals", space.slug)
    return render(request, "complaints/decline.html", {"referral": referral, "form": form})


urlpatterns = [
    path("s/<slug:space>/referrals/", referral_list, name="referrals"),
    path("s/<slug:space>/referrals/<uuid:referral_id>/decline/", decline, name="referral_decline"),
]

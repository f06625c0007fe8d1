"""The simulation of recall. The policy's own form is with the other documents', in `approvals`."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals.proposed_policy import policy_under
from apps.console.pages import FORM, PageRequest, page
from apps.console.recall.forms import SimulationForm
from apps.recall.release import Ask
from apps.recall.simulation import simulate
from apps.spaces.models import Space

WHY_WITHHELD = {
    "erased": _("It was erased."),
    "other_people": _("It is, or may be, about someone else."),
    "too_old": _("It is older than the days of history."),
    "recording_off": _("Recording is off, and so is recall."),
    "internal_note": _("It is an internal note."),
    "no_rule": _("No rule gives this kind of event to the reader's purposes."),
    "other_source": _("No rule reaches the source that recorded it."),
    "no_text": _("Its text is not stored."),
    "expired": _("Its sender said that it no longer holds."),
    "verification": _("It needs a higher level of verification."),
}
OBSTACLES = {
    "no_context_key": _("This source has no live key with the scope “context”, so it gets no pack."),
    "no_search_key": _(
        "This source has no live key with the scope “search”, so it cannot use the history tools."
    ),
    "navigation_off": _("This source may not navigate history, so it gets only the pack."),
}


@page(Action.SIMULATE_POLICY, FORM)
def simulation(request: PageRequest, space: Space) -> HttpResponse:
    """It is posted, because a customer's handle must not be in an address."""
    form = SimulationForm.of(request, space=space, initial={"diff": request.GET.get("diff")})
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        with form.showing_refusals():
            typed = form.cleaned_data
            diff_id = UUID(typed["diff"]) if typed["diff"] else None
            policy = policy_under(request.person, space, diff_id)
            ask = Ask(form.chosen_reader(policy), form.customer(), None, typed["verification"])
            found = simulate(ask, policy, typed["view"], diff_id=diff_id, actor=request.person.actor)
            context |= {
                "found": found,
                "rows": [(item, WHY_WITHHELD.get(item.withheld or "")) for item in found.items],
                "obstacles": [OBSTACLES[name] for name in found.obstacles],
            }
    return render(request, "recall/simulation.html", context)


urlpatterns = [path("s/<slug:space>/recall/simulation/", simulation, name="policy_simulation")]

"""The guided first page of a space: recording on, a key, a snippet, the first turn."""

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext_lazy as _
from django_htmx.http import reswap, retarget

from apps.access.rules import Action
from apps.approvals.selectors import open_diffs
from apps.approvals.services import propose
from apps.console.forms import Form
from apps.console.navigation import Entry
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.core.links import public_url
from apps.spaces.documents import FEATURES
from apps.spaces.models import Refusal, Space
from apps.spaces.services.keys import issue_key
from apps.spaces.services.sources import SourceFields, create_source
from apps.turns.queries.search import TurnFilter, search_turns


class FirstSourceForm(Form):
    name = forms.CharField(label=_("Name of the agent"), max_length=256, initial=_("Support agent"))


@page(Action.CONFIGURE_RECORDING, FORM)
def setup(request: PageRequest, space: Space) -> HttpResponse:
    form, issued = FirstSourceForm.of(request), None
    if form.is_valid():
        request.person.require(Action.CHANGE_SOURCES, space)
        require_recent_sign_in(request)
        name, actor = form.cleaned_data["name"], request.person.actor
        with form.showing_refusals(), transaction.atomic():
            source = space.sources.filter(name=name, revoked_at=None).first() or create_source(
                space, SourceFields(name, "customer_agent"), actor=actor
            )
            issued = issue_key(source, actor=actor)
    context = {
        "form": form,
        "issued": issued,
        "base_url": public_url(request),
        "recording_on": "turns" in space.features,
        "pending": open_diffs(space, "features").last(),
        "has_key": space.sources.filter(keys__isnull=False, keys__revoked_at=None).exists(),
        **_arrival(space),
    }
    return render(request, "setup/page.html", context)


@page(Action.CONFIGURE_RECORDING, POST)
def propose_recording(request: PageRequest, space: Space) -> HttpResponse:
    reason = str(_("Start recording turns in this space."))
    diff = propose(space, "features", {"enabled": list(FEATURES)}, reason=reason, author=request.person)
    return redirect(reverse("diff", args=[space.slug, diff.id], query={"from": "setup"}))


@page(Action.CONFIGURE_RECORDING)
def first_turn(request: PageRequest, space: Space) -> HttpResponse:
    context = _arrival(space)
    if not context["turn"]:
        return render(request, "setup/_arrival.html", context)
    # The whole step is replaced only when the first turn has arrived, so that polling does not clear text
    # that the person has selected in the snippet.
    step = render(request, "setup/_send_step.html", context | {"has_key": True})
    return reswap(retarget(step, "#send-step"), "outerHTML")


def _arrival(space: Space) -> dict[str, object]:
    turn = next(iter(search_turns(space, TurnFilter(), limit=1).items), None)
    refusal = Refusal.objects.filter(source__space=space).select_related("source").order_by("last_at").last()
    return {"turn": turn, "refusal": refusal}


urlpatterns = [
    path("s/<slug:space>/setup/", setup, name="setup"),
    path("s/<slug:space>/setup/propose/", propose_recording, name="setup_propose"),
    path("s/<slug:space>/setup/first-turn/", first_turn, name="setup_first_turn"),
]
NAVIGATION = [Entry("configure", 90, _("Get started"), "rocket", "setup", Action.CONFIGURE_RECORDING)]

"""Get started: turn recording on, issue a key, send a turn from your framework, and keep its prompts."""

from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals.selectors import open_diffs
from apps.approvals.services import propose
from apps.console.forms import Form
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.console.setup.arrival import Arrival, arrival_of, awaited
from apps.console.setup.frameworks import FRAMEWORKS
from apps.core.links import public_url
from apps.spaces.documents import FEATURES, SourceMode, as_json
from apps.spaces.models import Space
from apps.spaces.selectors import live_keys
from apps.spaces.services.keys import issue_key
from apps.spaces.services.sources import SourceFields, create_source


class FirstSourceForm(Form):
    name = forms.CharField(label=_("Name of the agent"), max_length=256, initial=_("Support agent"))


class ChoiceForm(Form):
    """The agent and the framework that the page is about."""

    source: forms.ModelChoiceField = forms.ModelChoiceField(
        None, label=_("Agent"), required=False, empty_label=_("Choose an agent")
    )
    framework = forms.ChoiceField(
        label=_("Which framework do you use?"),
        required=False,
        choices=[
            (group, [(one.name, one.label) for one in FRAMEWORKS.values() if one.sends_with in ways])
            for group, ways in (
                (_("With the Niadra SDK"), ("sdk", "adapter")),
                (_("With OpenTelemetry"), ("spans",)),
            )
        ],
    )

    def __init__(self, space: Space, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        with_keys = space.sources.filter(id__in=live_keys(space).values("source_id"))
        self.fields["source"].queryset = with_keys.order_by("name")  # type: ignore[attr-defined]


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
    asked = ChoiceForm(space, request.GET)
    # A choice that no longer exists, in an old link, counts as none.
    asked.is_valid()
    chosen = issued.key.source if issued else asked.cleaned_data.get("source")
    arrival = arrival_of(space, chosen) if chosen else awaited(space)
    framework = FRAMEWORKS[asked.cleaned_data.get("framework") or "sdk"]
    choice = {"source": arrival and arrival.source, "framework": framework.name}
    context = {
        "form": form,
        "issued": issued,
        "base_url": public_url(request),
        "recording_on": "turns" in space.features,
        "pending": open_diffs(space, "features").last(),
        "has_key": live_keys(space).exists(),
        "choice": ChoiceForm(space, initial=choice),
        "framework": framework,
        "script": partial(framework.script, public_url(request)),
        "arrival": arrival,
        **_prompts_context(space, arrival),
    }
    return render(request, "setup/page.html", context)


def _prompts_context(space: Space, arrival: Arrival | None) -> dict[str, Any]:
    if not arrival:
        return {}
    source_id = arrival.source.id
    asking = (diff for diff in open_diffs(space, "recording") if diff.sides[1].keeps_prompts(source_id))
    return {"keeps_prompts": space.recording.keeps_prompts(source_id), "prompts_diff": next(asking, None)}


@page(Action.CONFIGURE_RECORDING, POST)
def propose_recording(request: PageRequest, space: Space) -> HttpResponse:
    reason = str(_("Start recording turns in this space."))
    diff = propose(space, "features", {"enabled": list(FEATURES)}, reason=reason, author=request.person)
    return redirect(reverse("diff", args=[space.slug, diff.id], query={"from": "setup"}))


@page(Action.CONFIGURE_RECORDING, POST)
def propose_prompts(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = get_object_or_404(space.sources, id=source_id, revoked_at=None)
    others = [entry for entry in space.recording.sources if entry.source_id != source.id]
    wanted = msgspec.structs.replace(
        space.recording, sources=[*others, SourceMode(source.id, "stored", True)]
    )
    diff = propose(
        space,
        "recording",
        as_json(wanted),
        reason=str(_("Keep this agent's prompts, to see why it answers as it does.")),
        base_version=space.version_of("recording"),
        author=request.person,
    )
    return redirect("diff", space.slug, diff.id)


@page(Action.CONFIGURE_RECORDING)
def first_turn(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    arrival = arrival_of(space, get_object_or_404(space.sources, id=source_id))
    return render(request, "setup/_arrival.html", {"arrival": arrival})


urlpatterns = [
    path("s/<slug:space>/setup/", setup, name="setup"),
    path("s/<slug:space>/setup/propose/", propose_recording, name="setup_propose"),
    path("s/<slug:space>/setup/<uuid:source_id>/prompts/", propose_prompts, name="setup_prompts"),
    path("s/<slug:space>/setup/<uuid:source_id>/first-turn/", first_turn, name="setup_first_turn"),
]

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.console.pages import FORM, POST, PageRequest, page
from apps.console.scenarios.forms import AssertionForm, VersionForm
from apps.console.scenarios.wording import KIND_HELP, KIND_NAMES
from apps.core.errors import Invalid, NotFound
from apps.replay.assertions import KINDS, Assertion, Kind
from apps.replay.models import Scenario
from apps.replay.recordings import RecordedTurn
from apps.replay.scenarios import recordings_of, update_scenario
from apps.replay.selectors import scenario_in
from apps.replay.suggestions import forbid_answer
from apps.spaces.models import Space


@page(Action.REPLAY, FORM)
def assertion_new(request: PageRequest, space: Space, scenario_id: UUID) -> HttpResponse:
    """Asks for the kind first: each has its own fields."""
    scenario = scenario_in(space, scenario_id)
    if kind := next((kind for kind in KINDS if kind == request.GET.get("kind")), None):
        return _edit(request, space, scenario, kind, None)
    kinds = [(kind, KIND_NAMES[kind], KIND_HELP[kind]) for kind in KINDS]
    return render(request, "replay/assertion_kinds.html", {"scenario": scenario, "kinds": kinds})


@page(Action.REPLAY, FORM)
def assertion_edit(request: PageRequest, space: Space, scenario_id: UUID, assertion_id: str) -> HttpResponse:
    scenario = scenario_in(space, scenario_id)
    assertion = _assertion_of(scenario, assertion_id)
    return _edit(request, space, scenario, assertion.kind, assertion)


@page(Action.REPLAY, POST)
def assertion_remove(
    request: PageRequest, space: Space, scenario_id: UUID, assertion_id: str
) -> HttpResponse:
    scenario, form = scenario_in(space, scenario_id), VersionForm.of(request)
    removed = _assertion_of(scenario, assertion_id)
    if not form.is_valid():
        raise Invalid("version", _("required"))
    return _save(request, space, scenario, [one for one in scenario.assertions if one is not removed], form)


def _assertion_of(scenario: Scenario, assertion_id: str) -> Assertion:
    if found := next((one for one in scenario.assertions if one.id == assertion_id), None):
        return found
    raise NotFound(_("This scenario has no such assertion."))


def _edit(
    request: PageRequest, space: Space, scenario: Scenario, kind: Kind, editing: Assertion | None
) -> HttpResponse:
    answers = _answers(request, space, scenario) if kind == "lexicon" and "forbid" in request.GET else {}
    # Of several answers, a guess would often forbid a harmless one, and the mended agent would then fail.
    chosen = next(iter(answers.values())) if len(answers) == 1 else answers.get(request.GET.get("forbid", ""))
    shown = forbid_answer(chosen) if chosen else editing
    form = AssertionForm.of(request, scenario=scenario, kind=kind, editing=editing, shown=shown)
    if form.is_valid():
        with form.showing_refusals():
            return _save(request, space, scenario, form.assertions(), form)
    context = {"scenario": scenario, "form": form, "name": KIND_NAMES[kind], "help": KIND_HELP[kind]}
    context["answers"] = [(int(position), turn.answer) for position, turn in answers.items()]
    return render(request, "replay/assertion.html", context)


def _answers(request: PageRequest, space: Space, scenario: Scenario) -> dict[str, RecordedTurn]:
    """The turns in which the agent said something, by their position as an address spells it."""
    positions = {step.turn_id: str(step.position) for step in scenario.steps.all()}
    recordings = recordings_of(space, scenario, actor=request.person.actor)
    return {positions[turn.turn_id]: turn for turn in recordings if turn.answer}


def _save(
    request: PageRequest, space: Space, scenario: Scenario, assertions: list[Assertion], form: VersionForm
) -> HttpResponse:
    version = form.cleaned_data["version"]
    update_scenario(
        space, scenario.id, assertions=assertions, base_version=version, actor=request.person.actor
    )
    messages.success(request, _("The assertions are saved. The next run uses them."))
    return redirect("scenario", space.slug, scenario.id)


_SCENARIO = "s/<slug:space>/scenarios/<uuid:scenario_id>"
urlpatterns = [
    path(f"{_SCENARIO}/new-assertion/", assertion_new, name="assertion_new"),
    path(f"{_SCENARIO}/assertions/<str:assertion_id>/", assertion_edit, name="assertion"),
    path(f"{_SCENARIO}/assertions/<str:assertion_id>/remove/", assertion_remove, name="assertion_remove"),
]

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.pages import FORM, POST, PageRequest, page
from apps.console.posting.edits import one_editor_at_a_time
from apps.console.scenarios import overview
from apps.console.scenarios.forms import NewScenarioForm, RenameForm, StatusForm, VersionForm
from apps.console.scenarios.gaps import gaps_of
from apps.console.scenarios.suspects import entry_of, suspects_of
from apps.console.scenarios.wording import ERROR_ADVICE
from apps.core import wire
from apps.core.db.paging import paginate
from apps.core.errors import Invalid, NotFound
from apps.core.links import public_url
from apps.replay import scenarios, selectors
from apps.replay.assertions import MAX_ASSERTIONS
from apps.replay.changes import list_changes
from apps.replay.models import Scenario
from apps.replay.notes import read_notes
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import TurnId
from apps.turns.storage.retention import live_turns

SCENARIOS_A_PAGE = 25


@page(Action.REPLAY)
def scenario_list(request: PageRequest, space: Space) -> HttpResponse:
    status = "retired" if request.GET.get("status") == "retired" else "active"
    of_status = selectors.scenarios_of(space).filter(status=status)
    found = paginate(of_status, selectors.NEWEST_FIRST, request.GET.get("cursor"), SCENARIOS_A_PAGE)
    turns, latest = selectors.turns_by_row(space, found.items), selectors.latest_judgements(found.items)
    rows = []
    for scenario in found.items:
        own = overview.turn_rows(space, scenario, turns)
        rows.append(
            {
                "scenario": scenario,
                "turns": len(own),
                "missing": sum(not row.turn for row in own),
                "blocked": sum(bool(row.blockers) for row in own),
                "latest": latest.get(scenario.id),
            }
        )
    return render(request, "replay/list.html", {"page": found, "rows": rows, "tab": status})


@page(Action.REPLAY, FORM)
def scenario_new(request: PageRequest, space: Space) -> HttpResponse:
    turns = _offered_turns(request, space)
    if not turns:
        return redirect("scenarios", space.slug)
    rows = [overview.turn_row(space, position, turn) for position, turn in enumerate(turns, 1)]
    ticked = [row.turn_id for row in rows if not row.blockers] or [row.turn_id for row in rows]
    form = NewScenarioForm.of(
        request, turns=turns, initial={"name": scenarios.default_name(turns[0]), "turn_ids": ticked}
    )
    if form.is_valid():
        reported = "conversation" in request.GET or form.cleaned_data["description"]
        origin = Scenario.Origin.REPORT if reported else Scenario.Origin.MANUAL
        with form.showing_refusals():
            made = scenarios.create_scenario(
                space, **form.cleaned_data, origin=origin, actor=request.person.actor
            )
            messages.success(request, _("The scenario is saved, and its turns are kept."))
            return redirect("scenario", space.slug, made.id)
    blocked = sum(bool(row.blockers) for row in rows)
    context = {"form": form, "rows": rows, "blocked": blocked, "is_full": len(rows) == selectors.MAX_TURNS}
    return render(request, "replay/new.html", context)


def _offered_turns(request: PageRequest, space: Space) -> list[Turn]:
    """Empty when the address names neither a turn nor a conversation."""
    if "turn" in request.GET:
        turn_id = wire.convert(request.GET["turn"], TurnId, "turn")
        turns = list(live_turns(space).filter(turn_id=turn_id).select_related("cohort"))
    elif "conversation" in request.GET:
        turns = selectors.latest_turns(space, wire.convert(request.GET["conversation"], UUID, "conversation"))
    else:
        return []
    if not turns:
        raise NotFound(_("There is no turn to make a scenario of: it has expired, or was never recorded."))
    return turns


@page(Action.REPLAY, FORM)
@one_editor_at_a_time
def scenario_detail(request: PageRequest, space: Space, scenario_id: UUID) -> HttpResponse:
    """Posting to it renames the scenario."""
    scenario = selectors.scenario_in(space, scenario_id)
    form = RenameForm.of(request, initial={"name": scenario.name})
    if form.is_valid():
        with form.showing_refusals():
            scenarios.update_scenario(
                space, scenario.id, name=form.cleaned_data["name"], actor=request.person.actor
            )
            return redirect("scenario", space.slug, scenario.id)

    judgements = scenario.judgements.select_related("run")
    runs = paginate(judgements, ("-number",), request.GET.get("cursor"), overview.RUNS_SHOWN)
    latest = judgements.order_by("number").last()
    turns = overview.turn_rows(space, scenario, selectors.turns_by_row(space, [scenario]))
    context = {
        "scenario": scenario,
        "form": form,
        "page": runs,
        "latest": latest,
        "turns": turns,
        "missing": sum(not row.turn for row in turns),
        "blocked": sum(bool(row.blockers) for row in turns),
        "playable": any(row.is_playable for row in turns),
        "builds": len({row.turn.cohort.build_hash for row in turns if row.turn and not row.blockers}),
        "assertions": overview.assertion_rows(scenario, runs.items),
        "has_pointers": any(row.turn and row.turn.cohort.content_mode == "pointer" for row in turns),
        "has_room": len(scenario.assertions) < MAX_ASSERTIONS,
        "command": overview.ci_command(scenario, public_url(request), latest.run.vary if latest else ()),
    }
    return render(request, "replay/scenario.html", context)


@page(Action.REPLAY, POST)
def scenario_status(request: PageRequest, space: Space, scenario_id: UUID) -> HttpResponse:
    form = StatusForm.of(request)
    if not form.is_valid():
        raise Invalid("status", _("choose active or retired"))
    scenarios.update_scenario(
        space, scenario_id, status=form.cleaned_data["status"], actor=request.person.actor
    )
    return redirect("scenario", space.slug, scenario_id)


@page(Action.REPLAY, POST)
def scenario_trim(request: PageRequest, space: Space, scenario_id: UUID) -> HttpResponse:
    """Takes out the turns that no run can play."""
    scenario, form = selectors.scenario_in(space, scenario_id), VersionForm.of(request)
    if not form.is_valid():
        raise Invalid("version", _("required"))
    rows = overview.turn_rows(space, scenario, selectors.turns_by_row(space, [scenario]))
    scenarios.update_scenario(
        space,
        scenario.id,
        turn_ids=[row.turn_id for row in rows if row.is_playable],
        base_version=form.cleaned_data["version"],
        actor=request.person.actor,
    )
    return redirect("scenario", space.slug, scenario.id)


@page(Action.REPLAY)
def run_detail(request: PageRequest, space: Space, scenario_id: UUID, run_id: UUID) -> HttpResponse:
    scenario = selectors.scenario_in(space, scenario_id)
    judgement = scenario.judgements.select_related("run", "baseline__run").filter(run_id=run_id).first()
    if not judgement:
        raise NotFound(_("There is no such run in this space."))
    turns = selectors.turns_by_row(space, [scenario])
    positions = {step.turn_row: step.position for step in scenario.steps.all()}
    notes = [
        {
            "turn": turn,
            "position": positions[turn.id],
            "remark": remark,
            "advice": ERROR_ADVICE.get(remark.text),
        }
        for turn, remark in read_notes(space, judgement, actor=request.person.actor)
    ]
    checked = [
        (row, stats) for row in overview.assertion_rows(scenario, [judgement]) if (stats := row.cells[0])
    ]
    calls = [
        stats for row, stats in checked if row.kind == "tool_called" and stats["failed"] + stats["passed"]
    ]
    context = {
        "scenario": scenario,
        "judgement": judgement,
        "run": judgement.run,
        "assertions": sorted(checked, key=lambda pair: (not pair[1]["regression"], not pair[1]["flaky"])),
        "notes": notes,
        "gaps": gaps_of(space, judgement, turns, actor=request.person.actor),
        "no_tool_was_seen": bool(calls) and not any(stats["passed"] for stats in calls),
        "suspects": suspects_of(request.person, space, judgement, turns.values()),
    }
    return render(request, "replay/run.html", context)


@page(Action.READ_TURNS)
def change_log(request: PageRequest, space: Space) -> HttpResponse:
    agent = request.GET.get("agent", "").replace("\0", "")
    found = list_changes(space, agent, request.GET.get("cursor"))
    context = {
        "page": found,
        "entries": [entry_of(change) for change in found.items],
        "agent": agent,
        "tab": "changes",
    }
    return render(request, "replay/changes.html", context)


urlpatterns = [
    path("s/<slug:space>/scenarios/", scenario_list, name="scenarios"),
    path("s/<slug:space>/scenarios/new/", scenario_new, name="scenario_new"),
    path("s/<slug:space>/scenarios/changes/", change_log, name="change_log"),
    path("s/<slug:space>/scenarios/<uuid:scenario_id>/", scenario_detail, name="scenario"),
    path("s/<slug:space>/scenarios/<uuid:scenario_id>/status/", scenario_status, name="scenario_status"),
    path("s/<slug:space>/scenarios/<uuid:scenario_id>/trim/", scenario_trim, name="scenario_trim"),
    path("s/<slug:space>/scenarios/<uuid:scenario_id>/runs/<uuid:run_id>/", run_detail, name="scenario_run"),
]

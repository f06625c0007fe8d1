from datetime import timedelta
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from msgspec import Struct

from apps.access.rules import Action
from apps.console.pages import POST, PageRequest, page
from apps.console.problems import trends
from apps.console.viewer.forms import keep_fields
from apps.console.viewer.rows import table_rows
from apps.core import wire
from apps.problems import selectors
from apps.problems.reading import read_errors, read_problem
from apps.problems.scenarios import make_scenario, turns_to_replay
from apps.spaces.models import Space
from apps.turns.queries.comparison import flat_pins
from apps.turns.records.record import Pins

_NEW_FOR = timedelta(days=1)
_ORDERS = {"last_seen": _("Last seen"), "first_seen": _("First seen"), "turns": _("Most turns")}


class _ListQuery(Struct):
    order: selectors.Order = "last_seen"


@page(Action.READ_TURNS)
def problem_list(request: PageRequest, space: Space) -> HttpResponse:
    order = wire.convert(request.GET.dict(), _ListQuery, "query").order
    found = selectors.list_problems(space, order, request.GET.get("cursor"))
    errors = read_errors(space, found.items, actor=request.person.actor)
    days, new_since = trends.by_day(found.items), timezone.now() - _NEW_FOR
    rows = [
        {
            "problem": one,
            "error": errors.get(one),
            "trend": days[one],
            "is_new": one.first_seen_at > new_since,
        }
        for one in found.items
    ]
    context = {
        "page": found,
        "rows": rows,
        "order": order,
        "orders": _ORDERS,
        "waiting": not rows and selectors.awaits_grouping(space),
    }
    return render(request, "problems/list.html", context)


@page(Action.READ_TURNS)
def problem_detail(request: PageRequest, space: Space, problem_id: UUID) -> HttpResponse:
    problem = selectors.problem_in(space, problem_id)
    opened = read_problem(problem, request.GET.get("cursor"), actor=request.person.actor)
    context = {
        "problem": problem,
        "error": opened.error,
        "page": opened.turns,
        "rows": table_rows(space, opened.gists),
        "days": trends.by_day([problem])[problem],
        "hours": trends.by_hour(problem),
        "pins": flat_pins(wire.convert(problem.first_pins, Pins)),
        "can_replay": bool(turns_to_replay(problem)),
        "keep_fields": keep_fields(),
    }
    return render(request, "problems/detail.html", context)


@page(Action.REPLAY, POST)
def problem_scenario(request: PageRequest, space: Space, problem_id: UUID) -> HttpResponse:
    made = make_scenario(selectors.problem_in(space, problem_id), actor=request.person.actor)
    messages.success(request, _("The scenario is saved, and its turns are kept."))
    return redirect("scenario", space.slug, made.id)


urlpatterns = [
    path("s/<slug:space>/problems/", problem_list, name="problems"),
    path("s/<slug:space>/problems/<uuid:problem_id>/", problem_detail, name="problem"),
    path("s/<slug:space>/problems/<uuid:problem_id>/scenario/", problem_scenario, name="problem_scenario"),
]

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.console.viewer.comparison import changes_context, comparison_context
from apps.console.viewer.rows import rows_of
from apps.core.errors import Invalid
from apps.spaces.models import Space
from apps.turns.queries.reading import OpenTurn, read_turn
from apps.turns.queries.search import TurnFilter, search_turns
from apps.turns.storage.retention import live_turn


@page(Action.READ_TURNS)
def compare(request: PageRequest, space: Space) -> HttpResponse:
    turn_ids = request.GET.getlist("turn")
    if len(turn_ids) == 1 and (first := live_turn(space, turn_ids[0])):
        recent = search_turns(space, TurnFilter(agent=first.cohort.agent), limit=20).items
        rows = rows_of(space, [turn for turn in recent if turn != first])
        return render(request, "turns/compare_with.html", {"first": first, "rows": rows})
    return render(request, "turns/compare.html", comparison_context(space, *_both(request, space)))


@page(Action.READ_TURNS)
def changes(request: PageRequest, space: Space) -> HttpResponse:
    before, after = _both(request, space)
    context = changes_context(before, request.GET.get("a", ""), after, request.GET.get("b", ""))
    return render(request, "turns/_changes.html", context)


def _both(request: PageRequest, space: Space) -> list[OpenTurn]:
    turn_ids = request.GET.getlist("turn")
    if len(turn_ids) != 2:
        raise Invalid("", _("Choose two turns that are still here to compare."))
    return [read_turn(space, turn_id.strip(), actor=request.person.actor) for turn_id in turn_ids]


urlpatterns = [
    path("s/<slug:space>/turns/-/compare/", compare, name="turns_compare"),
    path("s/<slug:space>/turns/-/compare/changes/", changes, name="turns_changes"),
]

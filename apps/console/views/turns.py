import msgspec
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.blockers import explain
from apps.console.navigation import Entry
from apps.console.pages import PageRequest, page
from apps.spaces.models import Space
from apps.turns.cohorts import blockers_of
from apps.turns.reading import read_turn
from apps.turns.search import TurnFilter, search_turns


@page(Action.READ_TURNS)
def turn_list(request: PageRequest, space: Space) -> HttpResponse:
    turns = search_turns(space, TurnFilter(), request.GET.get("cursor"))
    pins = space.recording.required_pins
    rows = [(turn, [explain(blocker) for blocker in blockers_of(turn.cohort, pins)]) for turn in turns.items]
    return render(request, "turns/list.html", {"page": turns, "rows": rows})


@page(Action.READ_TURNS)
def turn_detail(request: PageRequest, space: Space, turn_id: str) -> HttpResponse:
    opened = read_turn(space, turn_id, actor=request.person.actor)
    record = opened.frame.record
    values: list[list[dict[str, object]]] = [[] for _call in record.calls]
    for where, position, member, key in record.blob_uses():
        if where == "calls":
            content = opened.contents.get(key)
            values[position].append(
                {
                    "label": _("Arguments") if member == "args" else _("Result"),
                    "blob": record.blobs[key],
                    "text": content and msgspec.json.format(bytes(content)).decode(),
                    "masked": key in opened.frame.masked,
                }
            )
    context = {
        "opened": opened,
        "turn": opened.turn,
        "record": record,
        "calls": zip(record.calls, values, strict=True),
        "blockers": [explain(blocker) for blocker in opened.blockers],
    }
    return render(request, "turns/detail.html", context)


urlpatterns = [
    path("s/<slug:space>/turns/", turn_list, name="turns"),
    path("s/<slug:space>/turns/<str:turn_id>/", turn_detail, name="turn"),
]
NAVIGATION = [Entry("observe", 20, _("Turns"), "list-tree", "turns", Action.READ_TURNS)]

"""One turn. The page opens without its values, and each fragment that has some leaves its own receipt."""

import msgspec
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.http import content_disposition_header

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.console.scores.panel import turn_panel
from apps.console.viewer.calls import call_context
from apps.console.viewer.filters import ListFilter
from apps.console.viewer.forms import keep_fields
from apps.console.viewer.messages import line_of
from apps.console.viewer.sub_turns import family_of
from apps.console.viewer.turn import turn_context
from apps.console.viewer.values import value_of
from apps.conversations.models import Message
from apps.core.damage import Damage
from apps.recall.readings import reads_during
from apps.spaces.models import Space
from apps.turns.queries.reading import read_turn
from apps.turns.queries.search import neighbours, relatives
from apps.turns.queries.timeline import exchange_of


@page(Action.READ_TURNS)
def turn_detail(request: PageRequest, space: Space, turn_id: str) -> HttpResponse:
    chosen = ListFilter(request.GET)
    opened = read_turn(space, turn_id, with_values=False, actor=request.person.actor)
    newer, older = (None, None) if chosen.search else neighbours(space, chosen.wanted(), opened.turn)
    parent, sub_turns, sub_turn_count = relatives(space, opened.turn)
    damage = Damage[Message]()
    context = turn_context(space, opened) | {
        "place": chosen.query(cursor=request.GET.get("cursor")),
        "newer": newer,
        "older": older,
        "parent": parent,
        "sub_turns": sub_turns,
        "sub_turn_count": sub_turn_count,
        "family": family_of(space, opened.turn) if sub_turns else None,
        "lines": [
            line_of(item) for item in exchange_of(space, opened, damage, has_sub_turns=bool(sub_turns))
        ],
        "recalled": reads_during(space, opened.turn, opened.frame.record),
        "judged": turn_panel(space, opened.turn),
        "damage": damage,
        "keep_fields": keep_fields(),
    }
    return render(request, "turns/detail.html", context)


@page(Action.READ_TURNS)
def call(request: PageRequest, space: Space, turn_id: str, position: int) -> HttpResponse:
    opened = read_turn(space, turn_id, actor=request.person.actor)
    return render(request, "turns/_call.html", call_context(space, opened, position))


@page(Action.READ_TURNS)
def value(request: PageRequest, space: Space, turn_id: str, key: str) -> HttpResponse:
    opened = read_turn(space, turn_id, actor=request.person.actor)
    context = {"turn": opened.turn, "value": value_of(opened, key, whole=True)}
    return render(request, "turns/_value.html", context)


@page(Action.READ_TURNS)
def download(request: PageRequest, space: Space, turn_id: str) -> HttpResponse:
    record = read_turn(space, turn_id, actor=request.person.actor).whole_record()
    return HttpResponse(
        msgspec.json.format(msgspec.json.encode(record)),
        content_type="application/json",
        headers={"Content-Disposition": content_disposition_header(True, f"turn-{record.turn_id}.json")},
    )


urlpatterns = [
    path("s/<slug:space>/turns/<str:turn_id>/", turn_detail, name="turn"),
    path("s/<slug:space>/turns/<str:turn_id>/calls/<int:position>/", call, name="turn_call"),
    path("s/<slug:space>/turns/<str:turn_id>/values/<str:key>/", value, name="turn_value"),
    path("s/<slug:space>/turns/<str:turn_id>/record.json", download, name="turn_download"),
]

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.console.viewer.messages import line_of
from apps.spaces.models import Space
from apps.turns.reading import OpenTurn
from apps.turns.timeline import read_conversation


@page(Action.READ_TURNS)
def conversation(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    timeline = read_conversation(space, key, request.GET.get("cursor", ""), actor=request.person.actor)
    entries = [entry if isinstance(entry, OpenTurn) else line_of(entry) for entry in timeline.page.items]
    return render(request, "conversations/detail.html", {"page": timeline.page, "entries": entries})


urlpatterns = [path("s/<slug:space>/conversations/<uuid:key>/", conversation, name="conversation")]

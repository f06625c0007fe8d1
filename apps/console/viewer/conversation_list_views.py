from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from apps.access.rules import Action
from apps.complaints.listing import describe_conversations, describe_found
from apps.complaints.promotions import warning_days
from apps.console.pages import PageRequest, page
from apps.console.viewer.filters import ListFilter
from apps.console.viewer.searching import typed_text, without_lost_search
from apps.core.db.paging import Page
from apps.scores.filtering import score_names
from apps.search.conversations import find_conversations
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.queries.conversations import search_conversations
from apps.turns.queries.search import names_in_use

# These filters are about replaying single turns. A link that has one still works, and shows its menu.
_HIDDEN_MENUS = ("blocker", "level", "mode", "kind", "fidelity")


@page(Action.LOOK_UP)
def conversation_list(request: PageRequest, space: Space) -> HttpResponse:
    chosen = ListFilter(request.GET)
    if "typed" in request.GET:
        return redirect(f"{request.path}?{chosen.query()}")
    may_read, text = request.person.may(Action.READ_TURNS, space), typed_text(request, space, chosen)
    actor, cursor = request.person.actor, request.GET.get("cursor")
    found: Page[UUID]
    if text and may_read:
        found = find_conversations(
            space, text, chosen.wanted(beside_search=True, by_conversation=True), cursor, actor=actor
        )
        rows = describe_found(space, found)
    elif chosen.search:
        return without_lost_search(request, chosen)
    else:
        found = search_conversations(space, chosen.wanted(by_conversation=True), cursor)
        rows = describe_conversations(space, found.items, with_text=may_read, actor=actor)
    menus = chosen.menus(list(space.sources.order_by("name")), *names_in_use(space), score_names(space))
    context = {
        "page": found,
        "rows": rows,
        "text": text,
        "may_read": may_read,
        "filter": chosen,
        "menus": [menu for menu in menus if menu.active or menu.name not in _HIDDEN_MENUS],
        "warning_days": warning_days(space),
        "short_days": SHORT_TIER.days,
    }
    return render(request, "conversations/list.html", context)


urlpatterns = [path("s/<slug:space>/conversations/", conversation_list, name="conversations")]

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.complaints.listing import describe_conversations
from apps.complaints.promotions import warning_days
from apps.console.navigation import Entry
from apps.console.pages import PageRequest, page
from apps.console.viewer.filters import ListFilter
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
    found = search_conversations(space, chosen.wanted(), request.GET.get("cursor"))
    may_read = request.person.may(Action.READ_TURNS, space)
    menus = chosen.menus(list(space.sources.order_by("name")), *names_in_use(space))
    context = {
        "page": found,
        "rows": describe_conversations(space, found.items, with_text=may_read, actor=request.person.actor),
        "may_read": may_read,
        "filter": chosen,
        "menus": [menu for menu in menus if menu.active or menu.name not in _HIDDEN_MENUS],
        "warning_days": warning_days(space),
        "short_days": SHORT_TIER.days,
    }
    return render(request, "conversations/list.html", context)


urlpatterns = [path("s/<slug:space>/conversations/", conversation_list, name="conversations")]
NAVIGATION = [Entry("observe", 15, _("Conversations"), "messages-square", "conversations", Action.LOOK_UP)]

from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.navigation import Entry
from apps.console.pages import PageRequest, page
from apps.console.refusals import FIXES
from apps.core.errors import NotFound
from apps.spaces.models import Space
from apps.spaces.selectors import refusals_of


@page(Action.READ_SOURCES)
def source_list(request: PageRequest, space: Space) -> HttpResponse:
    sources = request.person.sources(Action.READ_SOURCES, space).order_by("name")
    return render(request, "sources/list.html", {"sources": sources})


@page(Action.READ_SOURCES)
def source_detail(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = request.person.sources(Action.READ_SOURCES, space).filter(id=source_id).first()
    if not source:
        raise NotFound(_("There is no such source in this space."))
    refusals = [refusal | {"fix": FIXES.get(refusal["code"], "")} for refusal in refusals_of(source)]
    return render(request, "sources/detail.html", {"source": source, "refusals": refusals})


urlpatterns = [
    path("s/<slug:space>/sources/", source_list, name="sources"),
    path("s/<slug:space>/sources/<uuid:source_id>/", source_detail, name="source"),
]
NAVIGATION = [Entry("configure", 20, _("Sources"), "plug", "sources", Action.READ_SOURCES)]

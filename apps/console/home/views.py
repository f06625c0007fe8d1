from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path

from apps.access.rules import Action
from apps.console.navigation import current_space, links_for
from apps.console.pages import PageRequest, page
from apps.spaces.models import Space


@page(None)
def home(request: PageRequest) -> HttpResponse:
    if space := current_space(request, request.person):
        return redirect("space", space.slug)
    if request.person.may(Action.MANAGE_ORGANISATION, None):
        return redirect("projects")
    return render(request, "no_spaces.html")


@page(Action.ENTER)
def space_home(request: PageRequest, space: Space) -> HttpResponse:
    if request.person.may(Action.CONFIGURE_RECORDING, space) and not space.cohorts.exists():
        return redirect("setup", space.slug)
    # Support can also list conversations, but its work starts at the complaint desk.
    links = [link for link in links_for(request.person, space) if link.tab.url_name != "conversations"]
    return redirect(links[0].url) if links else render(request, "no_spaces.html")


urlpatterns = [path("", home, name="home"), path("s/<slug:space>/", space_home, name="space")]

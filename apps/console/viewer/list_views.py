"""The turn list and what can be done from it. No turn id starts with "-", so those paths are free."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from apps.access.rules import Action
from apps.complaints.summaries import summarise
from apps.console.damage import warn_of_unkept
from apps.console.navigation import Entry
from apps.console.pages import POST, PageRequest, page
from apps.console.viewer.filters import ListFilter
from apps.console.viewer.forms import FindForm, KeepForm, keep_fields
from apps.console.viewer.rows import table_rows
from apps.core.errors import NotFound
from apps.core.text import clean_reason
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.gists import read_turn_gists
from apps.turns.queries.search import locate, names_in_use, search_turns
from apps.turns.storage.keeping import PromotionResult, promote


@page(Action.READ_TURNS)
def turn_list(request: PageRequest, space: Space) -> HttpResponse:
    chosen = ListFilter(request.GET)
    if "typed" in request.GET:
        # A form sends empty fields, and times with no zone.
        return redirect(f"{request.path}?{chosen.query()}")
    cursor = request.GET.get("cursor")
    turns = search_turns(space, chosen.wanted(), cursor)
    agents, models = names_in_use(space)
    context = {
        "page": turns,
        "rows": table_rows(space, read_turn_gists(space, turns.items, actor=request.person.actor)),
        "filter": chosen,
        "menus": chosen.menus(list(space.sources.order_by("name")), agents, models),
        "place": chosen.query(cursor=cursor),
        "ever_recorded": bool(agents),
        "short_days": SHORT_TIER.days,
        "keep_fields": keep_fields(),
    }
    return render(request, "turns/list.html", context)


@page(Action.READ_TURNS, POST)
def find(request: PageRequest, space: Space) -> HttpResponse:
    form = FindForm.of(request)
    found = locate(space, form.cleaned_data["id"]) if form.is_valid() else None
    if isinstance(found, Turn):
        return redirect("turn", space.slug, found.turn_id)
    if found:
        return redirect("conversation", space.slug, found.id)
    nothing = _(
        "No turn, conversation or task has that id. It expired, or was never recorded: "
        "turns stay %(days)s days unless they are kept."
    )
    messages.warning(request, nothing % {"days": SHORT_TIER.days})
    return redirect(f"{reverse('turns', args=[space.slug])}?{ListFilter(request.GET).query()}")


@page(Action.PROMOTE, POST)
def keep(request: PageRequest, space: Space) -> HttpResponse:
    form = KeepForm.of(request)
    if form.is_valid():
        typed = form.cleaned_data
        if typed["conversation"] and not summarise(space, [typed["conversation"]]):
            raise NotFound(_("This conversation has expired, or was never recorded."))
        with form.showing_refusals():
            result = promote(
                space,
                conversation_key=typed["conversation"],
                turn_ids=typed["turn"],
                reason=typed["purpose"],
                note=typed["reason"] and clean_reason(typed["reason"]),
                keep_later_turns=typed["later_turns"],
                actor=request.person.actor,
            )
            _report(request, space, result)
            if url_has_allowed_host_and_scheme(typed["next"], None) and typed["next"].startswith("/"):
                return redirect(typed["next"])
            return redirect("space", space.slug)
    return render(request, "turns/keep.html", {"form": form})


def _report(request: PageRequest, space: Space, result: PromotionResult) -> None:
    kept = result.promoted + result.already_kept
    facts = {"count": kept, "days": space.recording.kept_days}
    if kept:
        done = ngettext(
            "%(count)s turn is kept for %(days)s days from now.",
            "%(count)s turns are kept for %(days)s days from now.",
            kept,
        )
        messages.success(request, done % facts)
    elif not (result.not_found or result.damaged):
        messages.info(
            request, _("It has no turns. Any messages are kept for %(days)s days from now.") % facts
        )
    warn_of_unkept(request, result.damaged)
    if result.not_found:
        gone = ngettext(
            "%(count)s turn had already gone.", "%(count)s turns had already gone.", result.not_found
        )
        messages.warning(request, gone % {"count": result.not_found})


urlpatterns = [
    path("s/<slug:space>/turns/", turn_list, name="turns"),
    path("s/<slug:space>/turns/-/find/", find, name="turns_find"),
    path("s/<slug:space>/turns/-/keep/", keep, name="turns_keep"),
]
NAVIGATION = [Entry("observe", 20, _("Turns"), "list-tree", "turns", Action.READ_TURNS)]

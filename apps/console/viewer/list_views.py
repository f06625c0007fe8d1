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
from apps.console.pages import POST, PageRequest, page
from apps.console.viewer.filters import ListFilter
from apps.console.viewer.forms import FindForm, KeepForm, keep_fields
from apps.console.viewer.rows import table_rows
from apps.console.viewer.searching import remember, typed_text, without_lost_search
from apps.core.db.paging import Page
from apps.core.errors import NotFound
from apps.core.text import clean_reason
from apps.scores.filtering import score_names
from apps.search.query import parse
from apps.search.turns import find_turns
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
    actor, text = request.person.actor, typed_text(request, space, chosen)
    turns: Page[Turn]
    if text:
        turns = find_turns(space, text, chosen.wanted(beside_search=True), cursor, actor=actor)
        rows: list = table_rows(space, dict(zip(turns.items, turns.excerpts, strict=True)))
    elif chosen.search:
        return without_lost_search(request, chosen)
    else:
        turns = search_turns(space, chosen.wanted(), cursor)
        rows = table_rows(space, read_turn_gists(space, turns.items, actor=actor))
    agents, models = names_in_use(space)
    context = {
        "page": turns,
        "rows": rows,
        "text": text,
        "filter": chosen,
        "menus": chosen.menus(list(space.sources.order_by("name")), agents, models, score_names(space)),
        "place": chosen.query(cursor=cursor),
        "ever_recorded": bool(agents),
        "short_days": SHORT_TIER.days,
        "keep_fields": keep_fields(),
    }
    return render(request, "turns/list.html", context)


@page(Action.READ_TURNS, POST)
def find(request: PageRequest, space: Space) -> HttpResponse:
    """Opens what an id names. Anything else is searched for, with the filters that the list had."""
    form, token = FindForm.of(request), None
    form.is_valid()
    text = form.cleaned_data.get("text")
    found = locate(space, text) if text else None
    if isinstance(found, Turn):
        return redirect("turn", space.slug, found.turn_id)
    if found:
        return redirect("conversation", space.slug, found.id)
    if text:
        with form.showing_refusals():
            parse(text)
            token = remember(request, space, text)
    for errors in form.errors.values():
        messages.warning(request, str(errors[0]))
    to_list = reverse(form.cleaned_data.get("list") or "turns", args=[space.slug])
    return redirect(f"{to_list}?{ListFilter(request.GET).query(search=token)}")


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
            _report(request, result, space.recording.days_for(typed["purpose"]))
            if url_has_allowed_host_and_scheme(typed["next"], None) and typed["next"].startswith("/"):
                return redirect(typed["next"])
            return redirect("space", space.slug)
    return render(request, "turns/keep.html", {"form": form})


def _report(request: PageRequest, result: PromotionResult, days: int) -> None:
    kept = result.promoted + result.already_kept
    facts = {"count": kept, "days": days}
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

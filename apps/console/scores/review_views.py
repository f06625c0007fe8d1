"""The review queue. It stores nothing: it is the list's filter, less whatever already has a `review` score."""

from dataclasses import replace
from typing import Any, Literal
from uuid import UUID, uuid4

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.complaints.summaries import summarise
from apps.console.pages import POST, PageRequest, page
from apps.console.viewer.filters import ListFilter
from apps.console.viewer.searching import typed_text
from apps.core.errors import Invalid, NotFound
from apps.scores.filtering import ScoreFilter
from apps.scores.intake import Given, take_score
from apps.scores.meaning import REVIEW
from apps.search.conversations import find_conversations
from apps.search.turns import find_turns
from apps.spaces.models import Space
from apps.turns.queries.conversations import search_conversations
from apps.turns.queries.search import search_turns
from apps.turns.storage.retention import live_turn

# In the address of a page that is under review, `queue` is the cursor of what follows it, or else this.
END = "end"
# A search that runs out of time answers an empty page with a cursor.
MOST_EMPTY_PAGES = 10

Kind = Literal["turn", "conversation"]
# The functions that page through each list, without and with a text to search for.
_FINDERS: dict[Kind, tuple[Any, Any]] = {
    "turn": (search_turns, find_turns),
    "conversation": (search_conversations, find_conversations),
}


class VerdictForm(forms.Form):
    verdict = forms.ChoiceField(choices=[("good", "good"), ("bad", "bad")])
    comment = forms.CharField(required=False)


@page(Action.SCORE)
def next_turn(request: PageRequest, space: Space) -> HttpResponse:
    return _open_next(request, space, "turn")


@page(Action.SCORE)
def next_conversation(request: PageRequest, space: Space) -> HttpResponse:
    return _open_next(request, space, "conversation")


def _open_next(request: PageRequest, space: Space, kind: Kind) -> HttpResponse:
    chosen, cursor = ListFilter(request.GET), request.GET.get("queue")
    text, the_list = typed_text(request, space, chosen), reverse(f"{kind}s", args=[space.slug])
    if chosen.search and not text:
        # The list says that the search is no longer kept.
        return redirect(f"{the_list}?{chosen.query()}")
    whole = kind == "conversation"
    wanted = chosen.wanted(beside_search=True, by_conversation=whole)
    unreviewed = ScoreFilter(REVIEW, verdict="none", by_conversation=whole)
    wanted = replace(wanted, conditions=[*wanted.conditions, unreviewed])
    search, find = _FINDERS[kind]

    for _attempt in range(MOST_EMPTY_PAGES):
        if cursor == END:
            break
        if text:
            found = find(space, text, wanted, cursor, 1, actor=request.person.actor)
        else:
            found = search(space, wanted, cursor, 1)
        cursor = found.next_cursor or END
        for item in found.items:
            address = reverse(kind, args=[space.slug, item if whole else item.turn_id])
            return redirect(f"{address}?{chosen.query(queue=cursor)}")

    if cursor != END:
        messages.warning(request, _("It took too long to find the next one. Narrow the filter."))
    elif "queue" in request.GET:
        messages.success(request, _("That was the end of the queue. Start again to see what you skipped."))
    else:
        messages.info(request, _("Nothing that matches this filter is left to review."))
    return redirect(f"{the_list}?{chosen.query()}")


@page(Action.SCORE, POST)
def judge_turn(request: PageRequest, space: Space, turn_id: str) -> HttpResponse:
    if not live_turn(space, turn_id):
        raise NotFound(_("This turn has expired, or was never recorded."))
    _give(request, space, turn_id=turn_id)
    return _onwards(request, space, "turn", turn_id)


@page(Action.SCORE, POST)
def judge_conversation(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    if not summarise(space, [key]):
        raise NotFound(_("This conversation has expired, or was never recorded."))
    _give(request, space, key=key)
    return _onwards(request, space, "conversation", key)


def _give(request: PageRequest, space: Space, *, turn_id: str = "", key: UUID | None = None) -> None:
    form = VerdictForm(request.POST)
    for name, errors in form.errors.items():
        raise Invalid(name, errors[0])
    label, comment = form.cleaned_data["verdict"], form.cleaned_data["comment"]
    given = Given(str(uuid4()), REVIEW, label=label, comment=comment, turn_id=turn_id, conversation_key=key)
    score = take_score(space, given, source=None, actor=request.person.actor).score
    if not score.bad:
        messages.success(request, _("Marked as good."))
    else:
        # A conversation that has only messages has no turn to keep.
        messages.success(request, _("Marked as bad, and kept.") if score.cohort_id else _("Marked as bad."))


def _onwards(request: PageRequest, space: Space, kind: Kind, own_id: str | UUID) -> HttpResponse:
    if "queue" in request.GET:
        return redirect(f"{reverse(f'next_{kind}', args=[space.slug])}?{request.GET.urlencode()}")
    return redirect(f"{reverse(kind, args=[space.slug, own_id])}?{request.GET.urlencode()}")


urlpatterns = [
    path("s/<slug:space>/scores/review/turns/", next_turn, name="next_turn"),
    path("s/<slug:space>/scores/review/conversations/", next_conversation, name="next_conversation"),
    path("s/<slug:space>/scores/turns/<str:turn_id>/", judge_turn, name="judge_turn"),
    path("s/<slug:space>/scores/conversations/<uuid:key>/", judge_conversation, name="judge_conversation"),
]

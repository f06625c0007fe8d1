from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.console.viewer.costs import cost_of_groups
from apps.console.viewer.forms import keep_fields
from apps.console.viewer.messages import line_of
from apps.console.viewer.rows import row_of
from apps.conversations.items import StoredItem
from apps.privacy.selectors import holds_on
from apps.spaces.models import Space
from apps.turns.queries.timeline import Step, read_conversation
from apps.turns.records.record import FLAGS


@page(Action.READ_TURNS)
def conversation(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    timeline = read_conversation(space, key, request.GET.get("cursor", ""), actor=request.person.actor)
    groups = timeline.summary.groups
    context = {
        "key": timeline.conversation.id,
        "timeline": timeline,
        "summary": timeline.summary,
        "page": timeline.page,
        "entries": [_entry(space, item) for item in timeline.page.items],
        "agents": sorted({group["cohort__agent"] for group in groups}),
        "flags": [
            flag for flag in FLAGS if any(f",{flag}," in group["cohort__flag_set"] for group in groups)
        ],
        "cost": cost_of_groups(space, groups),
        "holds": [] if timeline.summary.last_loss_at else holds_on(space, timeline.conversation.id),
        "keep_fields": keep_fields(later_turns=True),
    }
    return render(request, "conversations/detail.html", context)


def _entry(space: Space, item: Step | StoredItem) -> dict[str, Any]:
    if not isinstance(item, Step):
        return {"at": item.occurred_at, "line": line_of(item)}
    return {"at": item.turn.started_at, "row": row_of(space, item.turn), "tools": item.tools}


urlpatterns = [path("s/<slug:space>/conversations/<uuid:key>/", conversation, name="conversation")]

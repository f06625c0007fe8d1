from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.console.scores.panel import conversation_panel
from apps.console.viewer.costs import ShownCost
from apps.console.viewer.forms import keep_fields
from apps.console.viewer.messages import line_of
from apps.console.viewer.rows import Row, rows_of
from apps.conversations.items import StoredItem
from apps.measurement.turn_costs import COST_COLUMNS, total_cost
from apps.privacy.selectors import holds_on_any
from apps.spaces.models import Space
from apps.turns.queries.timeline import Step, read_conversation
from apps.turns.records.record import FLAGS


@page(Action.READ_TURNS)
def conversation(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    timeline = read_conversation(space, key, request.GET.get("cursor", ""), actor=request.person.actor)
    groups = timeline.summary.groups
    shown = rows_of(space, [item.turn for item in timeline.page.items if isinstance(item, Step)])
    rows = {row.turn.id: row for row in shown}
    turns = list(timeline.turns.values_list(*COST_COLUMNS, named=True))
    context = {
        "key": timeline.conversation.id,
        "timeline": timeline,
        "summary": timeline.summary,
        "page": timeline.page,
        "entries": [_entry(item, rows) for item in timeline.page.items],
        "agents": sorted({group["cohort__agent"] for group in groups}),
        "flags": [
            flag for flag in FLAGS if any(f",{flag}," in group["cohort__flag_set"] for group in groups)
        ],
        "cost": ShownCost(total_cost(space, turns)),
        "holds": []
        if timeline.summary.last_loss_at
        else holds_on_any(space, timeline.keys, has_aliases=True),
        "judged": conversation_panel(space, key, timeline.turns),
        "keep_fields": keep_fields(later_turns=True),
    }
    return render(request, "conversations/detail.html", context)


def _entry(item: Step | StoredItem, rows: dict[int, Row]) -> dict[str, Any]:
    if not isinstance(item, Step):
        return {"at": item.occurred_at, "line": line_of(item)}
    return {"at": item.turn.started_at, "row": rows[item.turn.id], "agent": item.agent, "tools": item.tools}


urlpatterns = [path("s/<slug:space>/conversations/<uuid:key>/", conversation, name="conversation")]

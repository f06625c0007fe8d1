"""A turn's calls on its page: the timeline, and each call when it is opened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from django.utils.translation import gettext as _

from apps.console.viewer.chat import chat_of, documents_in
from apps.console.viewer.costs import ShownCost
from apps.console.viewer.values import CALL_VALUES, values_of
from apps.core.errors import NotFound
from apps.measurement.turn_costs import cost_of_call
from apps.spaces.models import Space
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.calls import call_tree
from apps.turns.records.details import Detail, read_details
from apps.turns.records.failures import all_calls
from apps.turns.records.record import DETAIL_ARGUMENTS, Call, TurnRecord

_DEEPEST_INDENT = 6
# In percent of the timeline, so that the shortest call can still be seen.
_THINNEST_BAR = 1.0


@dataclass(frozen=True)
class CallRow:
    # Numbers for attributes are text already: a template would localise them, which is wrong there, and slow.
    position: str
    indent: str
    bar_start: str
    bar: str
    call: Call
    detached: bool
    # A span that carries the turn's id, and that no call of the SDK's record could be paired with.
    unpaired: bool
    starts_open: bool


@dataclass(frozen=True)
class CallTimeline:
    rows: list[CallRow]
    length_ms: int
    # If not, every bar starts at the left.
    has_starts: bool


def timeline_of(record: TurnRecord, details: Mapping[str, Detail], latency_ms: int | None) -> CallTimeline:
    calls = all_calls(record, details)
    has_starts = bool(calls) and all(call.started_ms is not None for call in calls)
    starts = [(call.started_ms or 0) if has_starts else 0 for call in calls]
    ends = (start + (call.latency_ms or 0) for start, call in zip(starts, calls, strict=True))
    length = max(latency_ms or 0, 1, *ends)
    branches = call_tree(calls)
    first_failure = next((branch.position for branch in branches if branch.call.failed), None)
    rows = []
    for position, call, depth, detached in branches:
        width = max(100 * (call.latency_ms or 0) / length, _THINNEST_BAR)
        rows.append(
            CallRow(
                position=str(position),
                indent=str(min(depth, _DEEPEST_INDENT)),
                bar_start=f"{min(100 * starts[position] / length, 100 - width):.1f}",
                bar="" if call.latency_ms is None and not has_starts else f"{width:.1f}",
                call=call,
                detached=detached,
                unpaired=position >= len(record.calls),
                starts_open=position == first_failure,
            )
        )
    return CallTimeline(rows, length, has_starts)


def call_context(space: Space, opened: OpenTurn, position: int) -> dict[str, Any]:
    record, details = opened.frame.record, read_details(opened.contents)
    calls = all_calls(record, details)
    if position >= len(calls):
        raise NotFound(_("This turn has no such call."))
    call = calls[position]
    detail = details.get(call.span_id or call.call_id)
    values = values_of(opened, call, CALL_VALUES)
    result = next((value for value in values if value.key == call.result_model), None)
    documents = documents_in(result.json) if call.retrieval and result else []
    return {
        "turn": opened.turn,
        "call": call,
        "reason": detail and detail.error,
        "chat": chat_of(detail, details.values()) if detail and detail.has_prompt else None,
        "arguments_withheld": DETAIL_ARGUMENTS in opened.withheld,
        "keeps_prompts": space.recording.keeps_prompts(opened.turn.cohort.source_id),
        "values": [value for value in values if not (documents and value is result)],
        "documents": documents,
        "documents_masked": result and result.masked,
        "cost": ShownCost(cost_of_call(space, record, call)),
        "observations": [(seen, msgspec.json.encode(seen.fields).decode()) for seen in call.observations],
        "effect": next((effect for effect in record.effects if effect.key == call.effect_key), None),
    }

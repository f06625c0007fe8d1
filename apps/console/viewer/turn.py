"""What the turn page shows of a record. None of it needs the record's values."""

from dataclasses import dataclass
from typing import Any

import msgspec

from apps.console.blockers import explain
from apps.console.viewer.costs import cost_of_calls, cost_of_record
from apps.console.viewer.statements import claim_rows, interaction_rows
from apps.console.viewer.values import (
    CALL_VALUES,
    OUTPUT_VALUES,
    labels_by_digest,
    value_of,
    values_of,
)
from apps.core.days import day_of
from apps.spaces.models import Space
from apps.turns.queries.comparison import flat_pins
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.calls import call_tree
from apps.turns.records.record import Call, TurnRecord

_DEEPEST_INDENT = 6


@dataclass(frozen=True)
class CallRow:
    # Numbers for attributes are text already: a template would localise them, which is wrong there, and slow.
    position: str
    indent: str
    bar: str
    name: str
    call: Call
    detached: bool
    starts_open: bool


def turn_context(space: Space, opened: OpenTurn) -> dict[str, Any]:
    record, turn = opened.frame.record, opened.turn
    used = {key for *_place, key in record.blob_uses()}
    return {
        "opened": opened,
        "turn": turn,
        "record": record,
        "blockers": [explain(blocker) for blocker in opened.blockers],
        "cost": cost_of_record(space, record),
        "failed_calls": sum(call.failed for call in record.calls),
        "calls": _call_rows(record, turn.latency_ms),
        "reads": [(read, read.blob and value_of(opened, read.blob)) for read in record.reads],
        "outputs": values_of(opened, record.output, OUTPUT_VALUES),
        "other_values": [value_of(opened, key, key) for key in record.blobs if key not in used],
        "claims": claim_rows(record),
        "interactions": interaction_rows(record),
        "pins": flat_pins(record.build.pins),
        "digests": _json(labels_by_digest(record))
        if record.content_mode != "stored" and record.blobs
        else "",
        "seal_day": turn.kept_at and day_of(turn.kept_at),
    }


def call_context(space: Space, opened: OpenTurn, call: Call) -> dict[str, Any]:
    record = opened.frame.record
    return {
        "turn": opened.turn,
        "call": call,
        "values": values_of(opened, call, CALL_VALUES),
        "cost": cost_of_calls(space, record, [call]),
        "observations": [(seen, _json(seen.fields)) for seen in call.observations],
        "effect": next((effect for effect in record.effects if effect.key == call.effect_key), None),
    }


def _call_rows(record: TurnRecord, turn_latency: int | None) -> list[CallRow]:
    """A bar is a share of the turn's time. All start at the left: records do not say when a call began."""
    longest = max(turn_latency or 0, 1, *(call.latency_ms or 0 for call in record.calls))
    branches = call_tree(record.calls)
    first_failure = next((branch.position for branch in branches if branch.call.failed), None)
    return [
        CallRow(
            position=str(position),
            indent=str(min(depth, _DEEPEST_INDENT)),
            bar="" if call.latency_ms is None else f"{max(100 * call.latency_ms / longest, 1.5):.1f}",
            name=call.label,
            call=call,
            detached=detached,
            starts_open=position == first_failure,
        )
        for position, call, depth, detached in branches
    ]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()

"""What the turn page shows of a record. Its values are loaded later, each when it is opened."""

from typing import Any

import msgspec

from apps.console.blockers import explain
from apps.console.omissions import explain_omissions
from apps.console.viewer.calls import timeline_of
from apps.console.viewer.costs import cost_of_open_turn
from apps.console.viewer.statements import claim_rows, interaction_rows
from apps.console.viewer.values import OUTPUT_VALUES, labels_by_digest, value_of, values_of
from apps.core.damage import naming
from apps.core.days import day_of
from apps.privacy.models import ValueDrop
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.comparison import flat_pins
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.details import Detail, read_details
from apps.turns.records.failures import failures_of
from apps.turns.records.frames import open_contents
from apps.turns.records.record import DETAIL_KEYS, DETAILS
from apps.turns.records.usage import usage_of

_MOST_FAILURES = 3


def turn_context(space: Space, opened: OpenTurn) -> dict[str, Any]:
    record, turn = opened.frame.record, opened.turn
    used = {key for *_place, key in record.blob_uses()} | DETAIL_KEYS
    details, usage = _details(space, opened), usage_of(record)
    drop = None if record.content_mode == "stored" else _drop_of(turn)
    # The values of such a turn are in files that the reader may have, and can check against these digests.
    elsewhere = record.content_mode != "stored" and record.blobs.keys() - DETAIL_KEYS
    # No turn from spans can be replayed, so advice about its other blockers would lead nowhere.
    blockers = [one for one in opened.blockers if one.reason == "fidelity"] or opened.blockers
    return {
        "opened": opened,
        "turn": turn,
        "record": record,
        "blockers": [explain(blocker) for blocker in blockers],
        "failures": failures_of(record, details)[:_MOST_FAILURES],
        "omissions": explain_omissions(record.omissions),
        "drop": drop,
        # The usual advice for a partial record is about the SDK's queue, and would mislead beside omissions.
        "trimmed": bool(record.omissions)
        and [blocker.reason for blocker in opened.blockers] == ["completeness"],
        "tokens_in": sum(one.tokens_in for one in usage) if usage else None,
        "cost": cost_of_open_turn(space, opened),
        "failed_calls": sum(call.failed for call in record.calls),
        "timeline": timeline_of(record, details, turn.latency_ms),
        "reads": [(read, read.blob and value_of(opened, read.blob)) for read in record.reads],
        "outputs": values_of(opened, record.output, OUTPUT_VALUES),
        "other_values": [value_of(opened, key, key) for key in record.blobs if key not in used],
        "claims": claim_rows(record),
        "interactions": interaction_rows(record),
        "pins": flat_pins(record.build.pins),
        "digests": msgspec.json.encode(labels_by_digest(record)).decode() if elsewhere else "",
        "seal_day": turn.kept_at and day_of(turn.kept_at),
    }


def _details(space: Space, opened: OpenTurn) -> dict[str, Detail]:
    """The page needs these only for the reason of a failure, and for spans beside the SDK's record."""
    record = opened.frame.record
    if DETAILS not in record.blobs or not ("error" in record.flags or record.fidelity == "gold"):
        return {}
    with naming(opened.turn):
        contents = open_contents(space.vault, record.turn_id, opened.turn.body.contents)
    return read_details({key: value for key, value in contents.items() if key == DETAILS})


def _drop_of(turn: Turn) -> ValueDrop | None:
    drops = ValueDrop.objects.filter(space_id=turn.space_id, source_id=turn.cohort.source_id, turns__gt=0)
    covering = drops.filter(
        since__lte=turn.started_at, until__gt=turn.started_at, requested_at__gte=turn.arrived_at
    )
    return covering.order_by("requested_at").first()

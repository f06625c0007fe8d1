"""Streams the turns that match a filter. Each receipt is committed before what it covers is sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Literal

import msgspec
from django.utils.formats import number_format
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.core.days import hashed_time
from apps.core.errors import TooLarge
from apps.core.spreadsheets import csv_heading, csv_rows
from apps.spaces.models import Space
from apps.turns.cohorts import blockers_of
from apps.turns.listing import NEWEST_FIRST
from apps.turns.models import Turn
from apps.turns.reading import open_turn, record_read
from apps.turns.retention import live_turns
from apps.turns.search import TurnFilter, matching_turns

ExportFormat = Literal["csv", "jsonl"]

MOST_TURNS = 100_000
_BATCH = 500
# One turn's values can be 16 MiB.
_BODIES_IN_MEMORY = 10


def export_turns(space: Space, wanted: TurnFilter, form: ExportFormat, *, actor: Actor) -> Iterator[bytes]:
    """Which turns is settled now. One that is erased or expires before its line is sent is left out."""
    matching = matching_turns(space, wanted).order_by(*NEWEST_FIRST)
    ids = list(matching.values_list("id", flat=True)[: MOST_TURNS + 1])
    if len(ids) > MOST_TURNS:
        raise TooLarge(
            _("An export holds at most %(most)s turns. Narrow the filter, for example by time.")
            % {"most": number_format(MOST_TURNS, force_grouping=True)}
        )
    narrowed = {name: value for name, value in asdict(wanted).items() if value}
    write_receipt(
        space.id,
        "turns.exported",
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target="turns",
        conversation_key=wanted.conversation_key,
        # A name is typed text, which stays out of the chain unless turns were found to have it.
        detail={"count": len(ids), "format": form, "filter": _json(narrowed) if ids else None},
    )
    batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
    return _csv_lines(space, batches) if form == "csv" else _json_lines(space, batches, actor)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _json_lines(space: Space, batches: Iterable[Sequence[int]], actor: Actor) -> Iterator[bytes]:
    for batch in batches:
        found = list(live_turns(space).filter(id__in=batch).order_by(*NEWEST_FIRST))
        record_read(space, "turns.read", found, actor=actor)
        for start in range(0, len(found), _BODIES_IN_MEMORY):
            turns = live_turns(space).filter(id__in=[turn.id for turn in found[start:][:_BODIES_IN_MEMORY]])
            for turn in turns.select_related("cohort", "conversation", "task", "body").order_by(
                *NEWEST_FIRST
            ):
                yield msgspec.json.encode(open_turn(space, turn).whole_record()) + b"\n"


_COLUMNS = (
    *("turn_id", "started_at", "source", "agent", "kind", "model", "content_mode", "fidelity"),
    *("completeness", "flags", "replay_blockers", "tier", "kept_reason", "latency_ms", "tool_calls"),
    *("model_calls", "tokens_in", "tokens_cached", "tokens_out", "reported_cost_usd", "conversation_key"),
    *("parent_turn_id", "build_hash"),
)


def _csv_lines(space: Space, batches: Iterable[Sequence[int]]) -> Iterator[bytes]:
    yield csv_heading(_COLUMNS)
    for batch in batches:
        turns = live_turns(space).filter(id__in=batch).prefetch_related("cohort__source")
        yield csv_rows(_cells(space, turn) for turn in turns.order_by(*NEWEST_FIRST))


def _cells(space: Space, turn: Turn) -> Sequence[object]:
    cohort, blockers = turn.cohort, blockers_of(turn.cohort, space.recording.required_pins)
    return (
        *(turn.turn_id, hashed_time(turn.started_at), cohort.source.name, cohort.agent, cohort.kind),
        *(cohort.model, cohort.content_mode, cohort.fidelity, cohort.completeness, " ".join(cohort.flags)),
        " ".join(f"{blocker.reason}:{blocker.value}" for blocker in blockers),
        *(turn.tier, turn.kept_reason, turn.latency_ms, turn.tool_calls, turn.model_calls),
        *(turn.tokens_in, turn.tokens_cached, turn.tokens_out),
        None if turn.cost_micro_usd is None else f"{turn.cost_micro_usd / 1_000_000:.6f}",
        *(turn.conversation_id, turn.parent_turn_id, cohort.build_hash),
    )

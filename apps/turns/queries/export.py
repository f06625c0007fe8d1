"""Streams the turns that match a filter. Each receipt is committed before what it covers is sent."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal

import msgspec
from django.db import transaction
from django.db.models.functions import Coalesce, Length
from django.utils.formats import number_format
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.core.chunks import in_chunks, in_weighed_chunks
from apps.core.damage import Damaged
from apps.core.days import hashed_time
from apps.core.errors import TooLarge
from apps.core.spreadsheets import csv_heading, csv_rows
from apps.spaces.models import Space
from apps.turns.models import OWN_FACTS, Cohort, Turn, TurnBody
from apps.turns.queries.listing import NEWEST_FIRST
from apps.turns.queries.reading import open_turn, record_read
from apps.turns.queries.relatives import owners_of
from apps.turns.queries.search import TurnFilter, matching_turns
from apps.turns.records.record import TurnRecord
from apps.turns.storage.cohorts import blockers_of
from apps.turns.storage.retention import live_turns

ExportFormat = Literal["csv", "jsonl"]
# Gives rows with `COST_COLUMNS` their costs, by row id. Prices belong to an app above this one.
Pricer = Callable[[Space, Sequence[Any]], Mapping[int, Any]]

MOST_TURNS = 100_000
_BATCH = 500
# Bodies are read a few at a time: one can be 16 MiB, and an erasure does not reach those already read.
_BODIES_IN_MEMORY, _BYTES_IN_MEMORY = 100, 2**20


def export_turns(
    space: Space, wanted: TurnFilter, form: ExportFormat, pricer: Pricer, *, actor: Actor
) -> Iterator[bytes]:
    """Chooses the turns now and streams them. A turn that is erased or expires before it is sent is left out."""
    matching = matching_turns(space, wanted).order_by(*NEWEST_FIRST)
    ids = list(matching.values_list("id", flat=True)[: MOST_TURNS + 1])
    if len(ids) > MOST_TURNS:
        raise TooLarge(
            _("An export holds at most %(most)s turns. Narrow the filter, for example by time.")
            % {"most": number_format(MOST_TURNS, force_grouping=True)}
        )
    narrowed = {name: value for name, value in asdict(wanted).items() if value}
    exported = {key for chunk in in_chunks(ids) for key in owners_of(Turn.objects.filter(id__in=chunk))}
    with transaction.atomic():
        receipt = write_receipt(
            space.id,
            "turns.exported",
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            target="turns",
            conversation_key=wanted.conversation_key,
            # A name is typed text, which stays out of the chain unless turns were found to have it.
            detail={"count": len(ids), "format": form, "filter": _json(narrowed) if ids else None},
        )
        link_receipt(receipt, exported)
    batches = in_chunks(ids, _BATCH)
    return _csv_lines(space, batches, pricer) if form == "csv" else _json_lines(space, batches, actor)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _json_lines(space: Space, batches: Iterable[Sequence[int]], actor: Actor) -> Iterator[bytes]:
    size = Coalesce(Length("body__frame"), 0) + Coalesce(Length("body__contents"), 0)
    for batch in batches:
        turns = live_turns(space).filter(id__in=batch)
        found = list(
            turns.annotate(size=size)
            .prefetch_related("cohort", "conversation", "task")
            .order_by(*NEWEST_FIRST)
        )
        record_read(space, "turns.read", found, actor=actor)
        for few in in_weighed_chunks(
            found, attrgetter("size"), size=_BODIES_IN_MEMORY, weight=_BYTES_IN_MEMORY
        ):
            records = _records(space, {turn.id: turn for turn in few})
            yield from (msgspec.json.encode(record) + b"\n" for record in records)


def _records(space: Space, turns: dict[int, Turn]) -> Iterator[TurnRecord | dict[str, Any]]:
    # `awaits_second_pass` is read together with the body, because both may have changed since the turn was
    # read.
    bodies = live_turns(space).filter(id__in=turns).order_by(*NEWEST_FIRST)
    for row, frame, contents, awaits in bodies.values_list(
        "id", "body__frame", "body__contents", "awaits_second_pass"
    ):
        turn = turns[row]
        turn.body, turn.awaits_second_pass = (
            TurnBody(turn_id=row, frame=frame or b"", contents=contents),
            awaits,
        )
        try:
            yield open_turn(space, turn).whole_record()
        except Damaged:
            yield {"turn_id": turn.turn_id, "damaged": True}
        turn.body = TurnBody(turn_id=row)  # This frees the body, since the batch still refers to the turn.


_COLUMNS = (
    *("turn_id", "started_at", "source", "agent", "kind", "model", "content_mode", "fidelity"),
    *("completeness", "flags", "replay_blockers", "tier", "kept_reason", "latency_ms", "tool_calls"),
    *("model_calls", "tokens_in", "tokens_cached", "tokens_out", "reported_cost_usd", "conversation_key"),
    *("parent_turn_id", "build_hash", "estimated_cost_usd", "estimate_is_partial"),
)


_COUNTS = ("latency_ms", "tool_calls", "model_calls", "tokens_in", "tokens_cached", "tokens_out")
_OWN = [f"own_{name}" for name in OWN_FACTS]
_FACTS = (
    *("turn_id", "started_at", "cohort_id", "kept_at", "kept_reason"),
    *("cost_micro_usd", "conversation_id", "parent_turn_id", "id", "usage"),
    *_OWN,
)
# For a damaged turn whose cohort is gone: its cells from `source` to `replay_blockers`, and its build.
_NO_COHORT = (["damaged"] * (_COLUMNS.index("tier") - _COLUMNS.index("source")), "")


def _csv_lines(space: Space, batches: Iterable[Sequence[int]], pricer: Pricer) -> Iterator[bytes]:
    cohorts: dict[int, Cohort] = {}
    facts_of = attrgetter("cohort_id", *_OWN)

    @lru_cache(maxsize=4096)
    def shared(cohort_id: int, *own: str) -> tuple[Sequence[object], str]:
        if cohort_id not in cohorts:
            return _NO_COHORT
        cohort = cohorts[cohort_id].with_facts(dict(zip(OWN_FACTS, own, strict=True)) if any(own) else {})
        return _cohort_cells(space, cohort), cohort.build_hash

    yield csv_heading(_COLUMNS)
    for batch in batches:
        turns = live_turns(space).filter(id__in=batch).order_by(*NEWEST_FIRST)
        rows = list(turns.values_list(*_FACTS, *_COUNTS, named=True))
        unseen = space.cohorts.filter(id__in={row.cohort_id for row in rows} - cohorts.keys())
        cohorts |= unseen.select_related("source").in_bulk()
        costs = pricer(space, rows)
        yield csv_rows(_cells(row, *shared(*facts_of(row)), costs[row.id]) for row in rows)


def _cohort_cells(space: Space, cohort: Cohort) -> Sequence[object]:
    blockers = blockers_of(cohort, space.recording.required_pins)
    return (
        *(cohort.source.name, cohort.agent, cohort.kind, cohort.model, cohort.content_mode),
        *(cohort.fidelity, cohort.completeness, " ".join(cohort.flags)),
        " ".join(f"{blocker.reason}:{blocker.value}" for blocker in blockers),
    )


def _cells(turn: Any, of_cohort: Sequence[object], build_hash: str, cost: Any) -> Sequence[object]:
    return (
        *(turn.turn_id, hashed_time(turn.started_at), *of_cohort),
        *("kept" if turn.kept_at else "short", turn.kept_reason, *turn[len(_FACTS) :]),
        None if turn.cost_micro_usd is None else f"{turn.cost_micro_usd / 1_000_000:.6f}",
        *(turn.conversation_id, turn.parent_turn_id, build_hash),
        *((f"{cost.usd:.6f}", str(cost.partial).lower()) if cost.estimated else (None, None)),
    )

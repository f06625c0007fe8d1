"""Adds turns to the daily totals."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, date, datetime
from typing import Any

from django.db.models import Model, QuerySet, UniqueConstraint

from apps.core.days import day_of
from apps.core.db import bulk
from apps.turns.models import DailyOmission, DailyTokens, DailyTotal
from apps.turns.records.record import TurnRecord
from apps.turns.records.usage import Usage, usage_of

# Intake counts turns by the slot of this many minutes in which they started.
SLOT_MINUTES = 5
LATENCY_BOUNDS = (250, 500, 1000, 2000, 4000, 8000, 16000, 32000)
LATENCY_COLUMNS = (*(f"within_{bound}" for bound in LATENCY_BOUNDS), "slower")
TURN_COLUMNS = (
    "turns",
    "tool_calls",
    "model_calls",
    "failed_calls",
    "cost_micro_usd",
    "latency_ms",
    *LATENCY_COLUMNS,
)
TOKEN_KEY, TOKEN_COLUMNS = Usage._fields[:2], Usage._fields[2:]


def minute_of(moment: datetime) -> int:
    """Returns the minute of its UTC day."""
    moment = moment.astimezone(UTC)
    return moment.hour * 60 + moment.minute


def middle_of_slot(minute: int) -> int:
    return minute - minute % SLOT_MINUTES + SLOT_MINUTES // 2


def latency_of(record: TurnRecord) -> int | None:
    if record.latency_ms is None and record.ended_at:
        return round((record.ended_at - record.started_at).total_seconds() * 1000)
    return record.latency_ms


def cost_of(record: TurnRecord) -> int | None:
    """Returns the reported cost in millionths of a dollar."""
    return round(record.cost.usd * 1_000_000) if record.cost else None


class Tally:
    """Collects the changes that one transaction makes to the daily totals."""

    def __init__(self) -> None:
        self._turns: dict[tuple[int, date, int], Counter[str]] = defaultdict(Counter)
        self._tokens: dict[tuple[int, date, int, str, int], Counter[str]] = defaultdict(Counter)
        self._omissions: dict[tuple[int, date, str, str], Counter[str]] = defaultdict(Counter)

    def add(self, cohort_id: int, record: TurnRecord, times: int = 1) -> None:
        """`times=-1` takes back a record that is being replaced."""
        day, minute = day_of(record.started_at), middle_of_slot(minute_of(record.started_at))
        total = self._turns[cohort_id, day, minute]
        total["turns"] += times
        total["cost_micro_usd"] += times * (cost_of(record) or 0)
        if (latency := latency_of(record)) is not None:
            total["latency_ms"] += times * latency
            total[LATENCY_COLUMNS[bisect_left(LATENCY_BOUNDS, latency)]] += times
        for call in record.calls:
            total["tool_calls" if call.kind == "tool" else "model_calls"] += times
            if call.failed:
                total["failed_calls"] += times
        for model, input_over, *counts in usage_of(record):
            tokens = self._tokens[cohort_id, day, minute, model, input_over]
            for column, count in zip(TOKEN_COLUMNS, counts, strict=True):
                tokens[column] += times * count
        for noted in record.omissions:
            self._omissions[cohort_id, day, noted.field, noted.reason]["turns"] += times
        if sent := record.sent_started_at:
            clock = "clock_ahead" if sent > record.started_at else "clock_behind"
            self._omissions[cohort_id, day, "started_at", clock]["turns"] += times

    def save(self) -> None:
        """Call this late in the transaction, because every batch of a cohort waits for these rows."""
        slot, pending = ("cohort_id", "day", "minute"), {"pending": True}
        for model, key, same, columns, counts in (
            (DailyTotal, slot, pending, TURN_COLUMNS, self._turns),
            (DailyTokens, (*slot, *TOKEN_KEY), pending, TOKEN_COLUMNS, self._tokens),
            (DailyOmission, ("cohort_id", "day", "field", "reason"), {}, ("turns",), self._omissions),
        ):
            rows = [
                dict(zip(key, place, strict=True)) | same | {column: counted[column] for column in columns}
                for place, counted in sorted(counts.items())
            ]
            bulk.add_to(model, rows, (*key, *same))


def delete_empty_totals(cohort_ids: Collection[int]) -> None:
    """Deletes the pending rows from which every turn has been taken back."""
    for model in (DailyTotal, DailyTokens):
        delete_empty(model.objects.filter(cohort_id__in=cohort_ids, pending=True))


def delete_empty(rows: QuerySet[Any]) -> None:
    rows.filter(**dict.fromkeys(summed_columns(rows.model), 0)).delete()


def merge_totals(rows: QuerySet[Any], change: Callable[[bulk.Row], bulk.Row]) -> None:
    """Moves rows of daily sums to another key. `change` returns the columns that differ in a row's new key."""
    moved = [row | change(row) for row in rows.values(*unique_key(rows.model), *summed_columns(rows.model))]
    rows.delete()
    add_sums(rows.model, moved)


def add_sums(model: type[Model], rows: Iterable[bulk.Row]) -> None:
    """Adds rows to a table of sums. They may share a key, and may have columns that the table lacks."""
    key, sums = unique_key(model), summed_columns(model)
    merged: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)
    for row in rows:
        merged[tuple(row[name] for name in key)].update({name: row[name] for name in sums})
    bulk.add_to(
        model, [dict(zip(key, place, strict=True)) | dict(merged[place]) for place in sorted(merged)], key
    )


def summed_columns(model: type[Model]) -> list[str]:
    key = unique_key(model)
    fields = model._meta.concrete_fields
    return [field.attname for field in fields if not field.primary_key and field.attname not in key]


def unique_key(model: type[Model]) -> list[str]:
    unique = [one for one in model._meta.constraints if isinstance(one, UniqueConstraint)]
    return [model._meta.get_field(name).attname for one in unique for name in one.fields]  # type: ignore[union-attr]

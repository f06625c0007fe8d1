"""The index of kept turns. The digests of a day's entries are the leaves of that day's Merkle tree of turns."""

from datetime import date, datetime

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.core.crypto.canonical import raw_digest
from apps.core.days import day_of, hashed_time
from apps.core.db import bulk
from apps.spaces.models import Space
from apps.turns.models import Cohort, IndexEntry
from apps.turns.records.frames import record_digest
from apps.turns.storage.cohorts import CohortFacts


def hashed_fields(
    cohort: Cohort | CohortFacts, turn_id: str, started_at: datetime, kept_at: datetime
) -> dict[str, str]:
    return {
        "agent": cohort.agent,
        "build_hash": cohort.build_hash,
        "content_mode": cohort.content_mode,
        "kept_at": hashed_time(kept_at),
        "kind": cohort.kind,
        "source_id": str(cohort.source_id),
        "started_at": hashed_time(started_at),
        "turn_id": turn_id,
    }


def entry_row(
    row_id: int,
    cohort: Cohort | CohortFacts,
    turn_id: str,
    started_at: datetime,
    kept_at: datetime,
    record_json: bytes,
    *,
    in_summary: bool,
) -> bulk.Row:
    return {
        "row_id": row_id,
        "space_id": cohort.space_id,
        "cohort_id": cohort.id,
        "own_agent": cohort.agent if in_summary else "",
        "own_build_hash": cohort.build_hash if in_summary else "",
        "day": day_of(kept_at),
        "turn_id": turn_id,
        "started_at": started_at,
        "kept_at": kept_at,
        "digest": raw_digest(hashed_fields(cohort, turn_id, started_at, kept_at)),
        "record_digest": record_digest(record_json),
    }


def row_of(entry: IndexEntry) -> dict[str, str] | None:
    """The entry as it was hashed, or None if its cohort is gone."""
    try:
        return hashed_fields(entry.cohort, entry.turn_id, entry.started_at, entry.kept_at)
    except Cohort.DoesNotExist:
        return None


def read_index(
    space: Space, day: date, after: str, limit: int, *, actor: Actor
) -> tuple[list[dict[str, str]], bool]:
    """Returns a page of entries, each spelled as it was hashed, and whether more follow."""
    entries = space.index_entries.filter(day=day, turn_id__gt=after).order_by("turn_id")
    page = list(entries.prefetch_related("cohort")[: limit + 1])
    items = [
        (row_of(entry) or {"turn_id": entry.turn_id}) | {"digest": "sha256:" + entry.digest.hex()}
        for entry in page[:limit]
    ]
    detail = {"entries": len(items)}
    write_receipt(
        space.id, "index.read", kind=Receipt.Kind.QUALITY, actor=actor, target=f"day:{day}", detail=detail
    )
    return items, len(page) > limit

"""A kept turn's row carries a MAC of its columns.

A seal freezes the record. The row has to go on changing, for example when a promotion restarts its retention,
so the MAC is what shows that only the console changed it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.core.chunks import in_chunks
from apps.core.crypto.signing import mac
from apps.core.db import bulk
from apps.turns.models import Turn


def row_mac(row: Mapping[str, Any]) -> UUID:
    """Takes every column, by name. Empty ones are left out, so a migration can add one that starts empty."""
    columns = {
        name: cell for name, cell in row.items() if name not in ("id", "mac") and cell not in (None, "")
    }
    return mac("turn", columns)


def is_authentic(row: Mapping[str, Any]) -> bool:
    return row["mac"] == row_mac(row)


@contextmanager
def changing(turns: QuerySet[Turn]) -> Iterator[list[QuerySet[Turn]]]:
    """Goes around every update of turns that are, or become, kept, and renews their MACs afterwards.

    It locks the rows and yields them in chunks. Update only those, since more may match `turns` by now.
    A row that was already altered keeps its wrong MAC, so that a lawful change never hides an unlawful one.
    """
    locked = Turn.objects.filter(id__in=turns.values("id")).order_by("turn_id").select_for_update()
    trusted = {row["id"]: not row["kept_at"] or is_authentic(row) for row in locked.values()}
    chunks = [Turn.objects.filter(id__in=row_ids) for row_ids in in_chunks(trusted)]
    yield chunks
    for chunk in chunks:
        kept = chunk.filter(kept_at__isnull=False).values()
        bulk.set_each(Turn, "mac", {row["id"]: row_mac(row) for row in kept if trusted[row["id"]]})


def update_turns(turns: QuerySet[Turn], **columns: Any) -> None:
    with changing(turns) as chunks:
        for chunk in chunks:
            chunk.update(**columns)

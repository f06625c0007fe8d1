"""Deletes turns. No other module may do so."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import CASCADE, Model, Q
from django.db.models.expressions import RawSQL

from apps.audit.actors import Actor
from apps.audit.services import deletion, write_receipts
from apps.conversations.models import ChangedRows
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Turn
from apps.turns.storage.macs import is_authentic


def delete_turns(
    space: Space, row_ids: Sequence[int], *, cause: str, target: str = "turns", actor: Actor
) -> int:
    """Needs the space's exclusive content lock.

    A turn whose row was altered is deleted too, but the receipt does not excuse it. Otherwise anyone with the
    database could backdate a turn and have the sweep remove it lawfully.
    """
    if not row_ids:
        return 0
    entries = list(IndexEntry.objects.filter(row_id__in=row_ids))
    kept = Turn.objects.filter(id__in=[entry.row_id for entry in entries]).values()
    authentic = {row["id"] for row in kept if is_authentic(row)}
    deleted = delete_rows(Turn, row_ids)[Turn._meta.label]
    ChangedRows.note(space, ChangedRows.Kind.TURNS, row_ids)
    act = deletion(
        "turns.deleted",
        target,
        [(entry.day, entry.digest) for entry in entries if entry.row_id in authentic],
        damaged=[entry.turn_id for entry in entries if entry.row_id not in authentic],
        detail={"cause": cause, "deleted": deleted},
    )
    write_receipts(space.id, [act], actor=actor)
    return deleted


def delete_rows(model: type[Model], ids: Sequence[Any]) -> Counter[str]:
    """Returns how many rows went, by model. Django's own cascade would load every row first, which is slow."""
    deleted: Counter[str] = Counter()
    if not ids:
        return deleted
    marks = ", ".join(["%s"] * len(ids))
    cells = [model._meta.pk.get_db_prep_value(row_id, connection) for row_id in ids]
    for relation in cascading_from(model):
        owned = Q((f"{relation.field.name}__in", RawSQL(marks, cells)))
        # Rows with a cascade of their own are loaded, and one with damaged text must not stop that.
        deleted.update(relation.related_model.objects.filter(owned).only("pk").delete()[1])
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE id IN ({marks})", cells)
        deleted[model._meta.label] = cursor.rowcount
    return deleted


def cascading_from(model: type[Model]) -> list[Any]:
    relations = model._meta.get_fields(include_hidden=True)
    return [relation for relation in relations if getattr(relation, "on_delete", None) is CASCADE]

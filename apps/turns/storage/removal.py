"""The one way that turns are deleted."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import CASCADE, Model, Q
from django.db.models.expressions import RawSQL

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Turn


def delete_turns(
    space: Space, row_ids: Sequence[int], *, cause: str, target: str = "turns", actor: Actor
) -> int:
    """Needs the space's content lock, held alone.

    The receipt lists the index digests that go, which is what tells a lawful removal from tampering.
    """
    if not row_ids:
        return 0
    entries = list(IndexEntry.objects.filter(row_id__in=row_ids).values_list("day", "digest"))
    deleted = delete_rows(Turn, row_ids)[Turn._meta.label]
    days = ",".join(sorted({str(day) for day, _digest in entries}))
    write_receipt(
        space.id,
        "turns.deleted",
        actor=actor,
        target=target,
        item_ids=[digest.hex() for _day, digest in entries],
        detail={"cause": cause, "deleted": deleted, "days": days or None},
    )
    return deleted


def delete_rows(model: type[Model], ids: Sequence[Any]) -> Counter[str]:
    """Counts what went, by model. Django's own cascade loads every row, which costs far more than its delete."""
    deleted: Counter[str] = Counter()
    if not ids:
        return deleted
    marks = ", ".join(["%s"] * len(ids))
    cells = [model._meta.pk.get_db_prep_value(row_id, connection) for row_id in ids]
    for relation in cascading_from(model):
        owned = Q((f"{relation.field.name}__in", RawSQL(marks, cells)))
        deleted.update(relation.related_model.objects.filter(owned).delete()[1])
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {model._meta.db_table} WHERE id IN ({marks})", cells)
        deleted[model._meta.label] = cursor.rowcount
    return deleted


def cascading_from(model: type[Model]) -> list[Any]:
    relations = model._meta.get_fields(include_hidden=True)
    return [relation for relation in relations if getattr(relation, "on_delete", None) is CASCADE]

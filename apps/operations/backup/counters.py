"""Saves and restores the last id that each table gave out.

Other rows can still refer to a deleted row's id, so no id may be given out again after a restore.
"""

from collections.abc import Iterable

from django.db import connection
from django.db.models import AutoField, Model


def read(models: Iterable[type[Model]]) -> dict[str, int]:
    """Returns the last id that each table gave out, by table name."""
    counters = {}
    with connection.cursor() as cursor:
        for table, column in _numbered(models):
            if connection.vendor == "postgresql":
                cursor.execute(
                    "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))", [table, column]
                )
            else:
                cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table])
            counters[table] = cursor.fetchone()[0] or 0
    return counters


def advance(models: Iterable[type[Model]], counters: dict[str, int]) -> None:
    """Moves each table's counter to its saved value, or to its highest id if that is greater."""
    with connection.cursor() as cursor:
        for table, column in _numbered(models):
            cursor.execute(f"SELECT max({column}) FROM {table}")
            if not (last := max(cursor.fetchone()[0] or 0, counters.get(table, 0))):
                continue
            if connection.vendor == "postgresql":
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, column, last])
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])


def _numbered(models: Iterable[type[Model]]) -> list[tuple[str, str]]:
    return [
        (model._meta.db_table, str(model._meta.pk.column))
        for model in models
        if isinstance(model._meta.pk, AutoField)
    ]

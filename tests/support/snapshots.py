"""Writes again the rows that some set-up wrote, which is many times quicker than running it again."""

import copy
from datetime import timedelta

from django.apps import apps
from django.db import connection
from django.utils import timezone

# The rows carry the time at which they were made, and a test takes them for new.
FRESH_FOR = timedelta(seconds=10)


class Snapshot:
    """Stands in for `make`, a function that adds or changes rows and returns something that can be copied."""

    def __init__(self, make):
        self._make, self._made_at = make, None

    def __call__(self):
        if self._fits():
            for model, rows in self._after.items():
                _write(model, self._before[model], rows)
            return copy.deepcopy(self._made)

        made_at, self._made_at = timezone.now(), None
        models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
        before = {model: _rows_of(model) for model in models}
        made = self._make()
        after = {model: _rows_of(model) for model in models}
        self._before = {model: rows for model, rows in before.items() if rows != after[model]}
        self._after = {model: after[model] for model in self._before}
        self._made, self._made_at = copy.deepcopy(made), made_at
        return made

    def _fits(self):
        """The clock has not moved far, and the tables that `make` wrote to are as it found them."""
        is_fresh = self._made_at and timedelta() <= timezone.now() - self._made_at < FRESH_FOR
        return is_fresh and all(_rows_of(model) == rows for model, rows in self._before.items())


def _columns_of(model):
    return [f'"{field.column}"' for field in model._meta.local_concrete_fields]


def _rows_of(model):
    with connection.cursor() as cursor:
        cursor.execute(f'SELECT {", ".join(_columns_of(model))} FROM "{model._meta.db_table}" ORDER BY 1')
        return cursor.fetchall()


def _write(model, before, after):
    columns = _columns_of(model)
    sql = f'INSERT INTO "{model._meta.db_table}" ({", ".join(columns)}) VALUES ({", ".join(["%s"] * len(columns))})'
    # An append-only table refuses this clause even when no row conflicts.
    if any(row not in after for row in before):
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
        sql += f' ON CONFLICT ("{model._meta.pk.column}") DO UPDATE SET {changes}'
    with connection.cursor() as cursor:
        cursor.executemany(sql, [row for row in after if row not in before])

"""Set-based writes for intake, where building model instances would cost more than the insert.

Rows are dicts by column name, all with the same keys. Callers sort rows that may conflict by their unique
key, or overlapping batches would deadlock.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from django.db import DEFAULT_DB_ALIAS, connection, connections
from django.db.models import Model

from apps.core.db import round_trips

Row = dict[str, Any]

_SQLITE_MAX_VARIABLES = 32_000
# A COPY takes round trips of its own.
_BYTES_WORTH_A_COPY = 16_384


def insert_new(
    model: type[Model], rows: Sequence[Row], returning: Sequence[str] = ()
) -> list[tuple[Any, ...]]:
    """Inserts the rows that do not exist yet, and returns their `returning` columns as the driver gives them."""
    if not returning:
        _insert(model, rows, "ON CONFLICT DO NOTHING")
        return []
    statements = _statements(model, rows, f"ON CONFLICT DO NOTHING RETURNING {_names(returning)}")
    return [row for statement in statements for row in round_trips.query(*statement)]


def add_to(
    model: type[Model],
    rows: Sequence[Row],
    key: Sequence[str],
    latest: Sequence[str] = (),
    first: Sequence[str] = (),
) -> None:
    """Inserts each row, or adds its numbers to the row with that `key`.

    In a row that exists, the `latest` columns are overwritten and the `first` columns are left as they are.
    """
    if not rows:
        return
    table = model._meta.db_table
    updates = ", ".join(
        f'"{name}" = excluded."{name}"' + ("" if name in latest else f' + {table}."{name}"')
        for name in rows[0]
        if name not in key and name not in first
    )
    _insert(model, rows, f"ON CONFLICT ({_names(key)}) DO UPDATE SET {updates}")


def set_each(model: type[Model], column: str, values: Mapping[Any, Any]) -> None:
    """Gives each row, by primary key, its own value. Many times faster than `bulk_update`."""
    field: Any = model._meta.get_field(column)
    key, database = model._meta.pk, connections[DEFAULT_DB_ALIAS]
    cells = [
        (field.get_db_prep_save(value, database), key.get_db_prep_value(row_id, database))
        for row_id, value in values.items()
    ]
    if cells:
        with connection.cursor() as cursor:
            cursor.executemany(
                f'UPDATE {model._meta.db_table} SET "{field.column}" = %s WHERE "{key.column}" = %s', cells
            )


def copy_in(model: type[Model], rows: Sequence[Row]) -> None:
    """Inserts new rows with COPY on PostgreSQL, which is the fastest way for many rows that are mostly bytes."""
    size = sum(len(cell) for row in rows for cell in row.values() if isinstance(cell, bytes))
    if size < _BYTES_WORTH_A_COPY or connection.vendor != "postgresql":
        _insert(model, rows, "")
        return
    columns = list(rows[0])
    types = {field.column: field.db_type(connection) for field in model._meta.concrete_fields}
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {model._meta.db_table} ({_names(columns)}) FROM STDIN (FORMAT BINARY)") as copy,
    ):
        copy.set_types([types[column] for column in columns])
        for row in rows:
            copy.write_row(tuple(row.values()))


def _insert(model: type[Model], rows: Sequence[Row], suffix: str) -> None:
    for statement in _statements(model, rows, suffix):
        round_trips.execute(*statement)


def _statements(model: type[Model], rows: Sequence[Row], suffix: str) -> Iterator[tuple[str, list[Any]]]:
    if rows:
        sources = _as_recordset if connection.vendor == "postgresql" else _as_values
        for source, parameters in sources(model, rows):
            yield f"INSERT INTO {model._meta.db_table} ({_names(rows[0])}) {source} {suffix}", parameters


def _as_recordset(model: type[Model], rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
    """Sends all rows as one JSON parameter, which is many times cheaper to bind than one for each cell."""
    for name in _columns_of_type(model, rows, "BinaryField"):
        rows = [{**row, name: None if row[name] is None else "\\x" + row[name].hex()} for row in rows]
    source = f"SELECT {_names(rows[0])} FROM json_populate_recordset(NULL::{model._meta.db_table}, %s)"
    yield source, [msgspec.json.encode(rows).decode()]


def _as_values(model: type[Model], rows: Sequence[Row]) -> Iterator[tuple[str, list[Any]]]:
    database = connections[DEFAULT_DB_ALIAS]
    adapters: dict[str, Any] = {
        **dict.fromkeys(_columns_of_type(model, rows, "UUIDField"), lambda value: value.hex),
        **dict.fromkeys(
            _columns_of_type(model, rows, "DateTimeField"), database.ops.adapt_datetimefield_value
        ),
        **dict.fromkeys(_columns_of_type(model, rows, "DateField"), database.ops.adapt_datefield_value),
        **dict.fromkeys(_columns_of_type(model, rows, "JSONField"), json.dumps),
    }
    placeholders = f"({', '.join(['%s'] * len(rows[0]))})"
    step = _SQLITE_MAX_VARIABLES // len(rows[0])
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        cells = [
            adapters[name](cell) if name in adapters and cell is not None else cell
            for row in chunk
            for name, cell in row.items()
        ]
        yield f"VALUES {', '.join([placeholders] * len(chunk))}", cells


def _columns_of_type(model: type[Model], rows: Sequence[Row], internal_type: str) -> list[str]:
    return [name for name in _all_columns_of_type(model, internal_type) if name in rows[0]]


@cache
def _all_columns_of_type(model: Any, internal_type: str) -> list[str]:
    return [
        field.attname
        for field in model._meta.concrete_fields
        if getattr(field, "target_field", field).get_internal_type() == internal_type
    ]


def _names(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)

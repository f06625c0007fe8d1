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
from apps.core.db.round_trips import Statement

Row = dict[str, Any]
_Names = tuple[str, ...]

# Half of SQLite's limit on parameters, so that a condition has room for its own.
_SQLITE_MAX_VARIABLES = 16_000
# A COPY takes round trips of its own.
_BYTES_WORTH_A_COPY = 16_384


def insert_new(
    model: type[Model], rows: Sequence[Row], returning: Sequence[str] = (), unless: Statement | None = None
) -> list[tuple[Any, ...]]:
    """Inserts the rows that do not exist yet, and returns their `returning` columns as the driver gives them.

    If the query `unless` finds anything, none is inserted. That saves asking first.
    """
    condition, values = (f"AND NOT EXISTS ({unless[0]})", unless[1]) if unless else ("", ())
    if not returning:
        _insert(model, rows, f"{condition} ON CONFLICT DO NOTHING", values)
        return []
    suffix = f"{condition} ON CONFLICT DO NOTHING RETURNING {_names(tuple(returning))}"
    return [row for one in _statements(model, rows, suffix, values) for row in round_trips.query(*one)]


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
    _insert(model, rows, _adding(model, tuple(rows[0]), tuple(key), tuple(latest), tuple(first)))


@cache
def _adding(model: Any, columns: _Names, key: _Names, latest: _Names, first: _Names) -> str:
    updates = ", ".join(
        f'"{name}" = excluded."{name}"' + ("" if name in latest else f' + {model._meta.db_table}."{name}"')
        for name in columns
        if name not in key and name not in first
    )
    return f"ON CONFLICT ({_names(key)}) DO UPDATE SET {updates}"


def set_each(model: type[Model], column: str, values: Mapping[Any, Any]) -> None:
    """Gives each row, by primary key, its own value. Many times faster than `bulk_update`."""
    table, key = model._meta.db_table, str(model._meta.pk.column)
    rows = [{key: row_id, column: value} for row_id, value in values.items()]
    update = f'UPDATE {table} SET "{column}" = new."{column}" FROM new WHERE {table}."{key}" = new."{key}"'
    with connection.cursor() as cursor:
        for source, cells in _sources(model, rows):
            cursor.execute(f'WITH new ("{key}", "{column}") AS ({source}) {update}', cells)


def copy_in(model: type[Model], rows: Sequence[Row]) -> None:
    """Inserts new rows with COPY on PostgreSQL, which is the fastest way for many rows that are mostly bytes."""
    size = sum(len(cell) for row in rows for cell in row.values() if isinstance(cell, bytes))
    if size < _BYTES_WORTH_A_COPY or connection.vendor != "postgresql":
        _insert(model, rows, "")
        return
    columns = tuple(rows[0])
    types = {field.column: field.db_type(connection) for field in model._meta.concrete_fields}
    with (
        connection.cursor() as cursor,
        connection.wrap_database_errors,
        cursor.copy(f"COPY {model._meta.db_table} ({_names(columns)}) FROM STDIN (FORMAT BINARY)") as copy,
    ):
        copy.set_types([types[column] for column in columns])
        for row in rows:
            copy.write_row(tuple(row.values()))


def _insert(model: type[Model], rows: Sequence[Row], suffix: str, values: Sequence[Any] = ()) -> None:
    for statement in _statements(model, rows, suffix, values):
        round_trips.execute(*statement)


def _statements(
    model: type[Model], rows: Sequence[Row], suffix: str, values: Sequence[Any]
) -> list[Statement]:
    """`values` are the suffix's parameters."""
    return [
        (f"INSERT INTO {model._meta.db_table} ({_names(tuple(rows[0]))}) {source} {suffix}", [*own, *values])
        for source, own in _sources(model, rows)
    ]


def _sources(model: type[Model], rows: Sequence[Row]) -> Iterable[Statement]:
    """Queries that together give the rows. Each ends in a `WHERE` clause that more conditions may follow."""
    if not rows:
        return ()
    return (_as_recordset if connection.vendor == "postgresql" else _as_values)(model, rows)


def _as_recordset(model: type[Model], rows: Sequence[Row]) -> Iterator[Statement]:
    """Sends all rows as one JSON parameter, which is many times cheaper to bind than one for each cell."""
    for name in _columns_of_type(model, rows, "BinaryField"):
        rows = [{**row, name: None if row[name] is None else "\\x" + row[name].hex()} for row in rows]
    source = f"SELECT {_names(tuple(rows[0]))} FROM json_populate_recordset(NULL::{model._meta.db_table}, %s)"
    yield f"{source} WHERE true", [msgspec.json.encode(rows).decode()]


def _as_values(model: type[Model], rows: Sequence[Row]) -> Iterator[Statement]:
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
        yield f"SELECT * FROM (VALUES {', '.join([placeholders] * len(chunk))}) WHERE true", cells


def _columns_of_type(model: type[Model], rows: Sequence[Row], internal_type: str) -> list[str]:
    return [name for name in _all_columns_of_type(model, internal_type) if name in rows[0]]


@cache
def _all_columns_of_type(model: Any, internal_type: str) -> list[str]:
    return [
        field.attname
        for field in model._meta.concrete_fields
        if getattr(field, "target_field", field).get_internal_type() == internal_type
    ]


@cache
def _names(columns: _Names) -> str:
    return ", ".join(f'"{column}"' for column in columns)

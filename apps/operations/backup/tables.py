"""Copies every table out of one database and into another, of either kind."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps.registry import Apps
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import Model
from django.utils import timezone

from apps.core.db.fields import EncryptedTextField
from apps.core.db.migrating import applied_state, build_schema
from apps.core.db.planner import set_sqlite_statistics
from apps.core.db.timeouts import lift_server_timeouts
from apps.core.errors import Invalid
from apps.core.models import DataKey
from apps.operations.backup import archive, counters

# Nobody should stay signed in across a restore, and no job has run on the restored data.
# A customer's package is a copy that must be gone in a day, which a backup could not promise.
_LEFT_OUT = {"sessions.Session", "core.Stash", "core.JobRun", "privacy.Package", "privacy.PackageKey"}
# The search index is built again from the restored rows.
_LEFT_OUT |= {"search.Segment", "search.Block"}
_PART_BYTES = 4 * 2**20
_FETCHED_ROWS = 1000
# Fewer rows are fetched from tables with binary columns, because one row can hold megabytes.
_FETCHED_ROWS_OF_BYTES = 25
_TAKEN_AS_IS = ("IntegerField", "AutoField", "BooleanField", "CharField", "TextField", "BinaryField")


def back_up(path: Path) -> None:
    """Writes one consistent snapshot of the database, without stopping intake."""
    with _snapshot():
        archive.write(path, _parts())


@contextmanager
def filled_from(path: Path) -> Iterator[None]:
    """Builds the schema that the backup was made with, and fills it. The `with` block runs before the commit."""
    parts = archive.read(path)
    header = next(parts)
    migrations = [tuple(node) for node in header["migrations"]]
    graph = MigrationLoader(connection).graph
    if any(node not in graph.nodes for node in migrations):
        raise Invalid("", f"{path} was made by a later version. Upgrade, then restore.")
    newest = [
        node
        for node in migrations
        if not any(
            child.key[0] == node[0] and child.key in migrations for child in graph.node_map[node].children
        )
    ]
    models = build_schema(newest).apps
    with transaction.atomic():
        lift_server_timeouts()
        for label, columns, rows in parts:
            _insert(models.get_model(label), columns, rows)
        counters.advance(_with_tables(models), header.get("counters", {}))
        _inform_the_planner()
        yield


def _with_tables(registry: Apps) -> list[type[Model]]:
    return [model for model in registry.get_models(include_auto_created=True) if not model._meta.proxy]


def _inform_the_planner() -> None:
    set_sqlite_statistics()
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")


@contextmanager
def _snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                lift_server_timeouts()
                yield
        else:
            # `atomic` would take SQLite's write lock for the whole backup.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")


def _parts() -> Iterator[Any]:
    loader = MigrationLoader(connection)
    models = _with_tables(applied_state(loader).apps)
    yield {
        "made_at": timezone.now(),
        "migrations": sorted(loader.applied_migrations),
        "counters": counters.read(models),
    }
    # Data keys come first, because a restore needs them to write the encrypted text columns.
    for model in sorted(models, key=lambda model: model._meta.label != DataKey._meta.label):
        if model._meta.label not in _LEFT_OUT:
            yield from _parts_of(model)


def _parts_of(model: type[Model]) -> Iterator[Any]:
    fields = model._meta.concrete_fields
    columns = [field.attname for field in fields]
    as_text = [position for position, field in enumerate(fields) if field.get_internal_type() == "JSONField"]
    has_bytes = any(field.get_internal_type() == "BinaryField" for field in fields)
    table = model._base_manager.order_by("pk").values_list(*columns)
    rows, size = [], 0
    for row in map(list, table.iterator(_FETCHED_ROWS_OF_BYTES if has_bytes else _FETCHED_ROWS)):
        for position in as_text:
            # MessagePack has no room for every integer that JSON can hold.
            row[position] = json.dumps(row[position])
        rows.append(row)
        size += sum(len(cell) if isinstance(cell, bytes | str) else 16 for cell in row)
        if size > _PART_BYTES:
            yield model._meta.label, columns, rows
            rows, size = [], 0
    if rows:
        yield model._meta.label, columns, rows


def _insert(model: type[Model], columns: list[str], rows: list[list[Any]]) -> None:
    """Inserts rows with plain SQL, because `bulk_create` would set `auto_now` columns to the current time."""
    fields: list[Any] = [model._meta.get_field(column) for column in columns]
    for position, field in enumerate(fields):
        if read := _reader(field):
            for row in rows:
                if row[position] is not None:
                    row[position] = read(row[position])
    names = ", ".join(connection.ops.quote_name(field.column) for field in fields)
    target = f"{model._meta.db_table} ({names})"
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(fields))})", rows)


def _reader(field: Any) -> Callable[[Any], Any] | None:
    """Returns a function that converts a backed-up cell for this database, or None if none is needed."""
    database, kind = connections[DEFAULT_DB_ALIAS], getattr(field, "target_field", field).get_internal_type()
    if kind.endswith(_TAKEN_AS_IS) and not isinstance(field, EncryptedTextField):
        return None
    parse = json.loads if kind == "JSONField" else field.to_python
    return lambda cell: field.get_db_prep_save(parse(cell), database)

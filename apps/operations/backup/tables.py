"""Copies every table out of one database and into another, of either kind."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from django.utils import timezone

from apps.core.errors import Conflict, Invalid
from apps.core.models import DataKey
from apps.operations.backup import archive

# Nobody should stay signed in across a restore, and no job has run on the restored data.
_LEFT_OUT = {"sessions.Session", "core.JobRun"}
_PART_BYTES = 4 * 2**20
_FETCHED_ROWS = 200


def back_up(path: Path) -> None:
    """One consistent snapshot, while intake goes on."""
    with _snapshot():
        archive.write(path, _parts())


def restore(path: Path) -> None:
    """Builds the schema that the backup was made with, and fills it. Later migrations are the caller's."""
    if DataKey._meta.db_table in connection.introspection.table_names() and DataKey.objects.exists():
        raise Conflict("This database is in use. Restore into an empty one, or with a new NIADRA_DATA_DIR.")
    parts = archive.read(path)
    migrations = [tuple(node) for node in next(parts)["migrations"]]
    executor = MigrationExecutor(connection)
    if any(node not in executor.loader.graph.nodes for node in migrations):
        raise Invalid("", f"{path} was made by a later version. Upgrade, then restore.")
    graph = executor.loader.graph
    newest = [
        node
        for node in migrations
        if not any(
            child.key[0] == node[0] and child.key in migrations for child in graph.node_map[node].children
        )
    ]
    models = executor.migrate(newest).apps
    with transaction.atomic(), connection.cursor() as cursor:
        for label, columns, rows in parts:
            _insert(models.get_model(label), columns, rows)
        for statement in connection.ops.sequence_reset_sql(
            no_style(), models.get_models(include_auto_created=True)
        ):
            cursor.execute(statement)


@contextmanager
def _snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
        else:
            # `atomic` would take SQLite's write lock for the whole backup.
            cursor.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")


def _parts() -> Iterator[Any]:
    yield {
        "made_at": timezone.now(),
        "migrations": sorted(MigrationRecorder(connection).applied_migrations()),
    }
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    # Data keys first: encrypted text columns need them to be written again.
    for model in sorted(models, key=lambda model: model is not DataKey):
        if model._meta.label not in _LEFT_OUT:
            yield from _parts_of(model)


def _parts_of(model: type[Model]) -> Iterator[Any]:
    fields = model._meta.concrete_fields
    columns = [field.attname for field in fields]
    as_text = [position for position, field in enumerate(fields) if field.get_internal_type() == "JSONField"]
    rows, size = [], 0
    for row in map(list, model._base_manager.order_by("pk").values_list(*columns).iterator(_FETCHED_ROWS)):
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
    """Not `bulk_create`, which would give `auto_now` columns today's date."""
    fields: list[Any] = [model._meta.get_field(column) for column in columns]
    readers = [_reader(field) for field in fields]
    names = ", ".join(connection.ops.quote_name(field.column) for field in fields)
    statement = f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({', '.join(['%s'] * len(fields))})"
    with connection.cursor() as cursor:
        cursor.executemany(
            statement, [[read(cell) for read, cell in zip(readers, row, strict=True)] for row in rows]
        )


def _reader(field: Any) -> Callable[[Any], Any]:
    database = connections[DEFAULT_DB_ALIAS]
    parse = json.loads if field.get_internal_type() == "JSONField" else field.to_python
    return lambda cell: None if cell is None else field.get_db_prep_save(parse(cell), database)

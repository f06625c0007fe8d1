"""Saves round trips to PostgreSQL, each of which costs a small request more than its statement does.

The statements given here are the ones that intake repeats, so PostgreSQL also keeps their plans. On SQLite,
which has no round trips, they simply run.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, transaction

Statement = tuple[str, Sequence[Any]]


class Repeated(str):
    """SQL that runs again and again with other parameters."""

    __slots__ = ()


def execute(sql: str, parameters: Sequence[Any]) -> None:
    """Runs a statement whose result nobody reads."""
    database = connections[DEFAULT_DB_ALIAS]
    if (waiting := getattr(database, "waiting", None)) is not None:
        waiting.append((Repeated(sql), parameters))
    else:
        with database.cursor() as cursor:
            cursor.execute(Repeated(sql), parameters)


def query(sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    database: Any = connections[DEFAULT_DB_ALIAS]
    if database.vendor == "postgresql" and not (database.queries_logged or database.execute_wrappers):
        return database.fetch(Repeated(sql), parameters)
    with database.cursor() as cursor:
        cursor.execute(Repeated(sql), parameters)
        return cursor.fetchall()


@contextmanager
def atomic_in_few_round_trips(*, savepoint: bool = True) -> Iterator[None]:
    """Like `transaction.atomic`, but `BEGIN` and each `execute` wait, and travel with the next query or the commit.

    The statements still run in order, so the only difference is that an error surfaces later. Use it around code
    that does not catch database errors.
    """
    database: Any = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql" or database.waiting is not None:
        with transaction.atomic(savepoint=savepoint):
            yield
        return
    outermost = not database.in_atomic_block
    database.waiting = []
    try:
        with transaction.atomic(savepoint=savepoint):
            yield
            if not outermost:
                database.send_waiting()
    finally:
        database.waiting = None

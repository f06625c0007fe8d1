"""Saves round trips to PostgreSQL, each of which costs a small request more than its statement does.

The statements given here are the ones that intake repeats, so PostgreSQL also keeps their plans. On SQLite,
which has no round trips, they simply run.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, Error, connections, transaction

Statement = tuple[str, Sequence[Any]]


class Repeated(str):
    """SQL that runs again and again with other parameters."""

    __slots__ = ()


class Reading(NamedTuple):
    """A query, and the rows that it gave."""

    statement: Statement
    rows: list[tuple[Any, ...]]


class Outdated(BaseException):
    """What was assumed is no longer true, or could not be checked.

    It is no `Exception`, so that no handler between a query and its `assuming` takes it for a failure.
    """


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
def assuming(reading: Reading) -> Iterator[None]:
    """Runs a block that relies on an earlier reading, and raises `Outdated` if its query now gives other rows.

    The query travels with the block's first one, or else goes alone. Either way its rows are compared before the
    block is given any result, before it commits anything, and before it ends.
    """
    database: Any = connections[DEFAULT_DB_ALIAS]
    database.assumed = reading
    try:
        # Within a transaction, what the block did could not be undone by itself.
        if database.vendor != "postgresql" or database.in_atomic_block:
            confirm_assumed()
        yield
        confirm_assumed()
    finally:
        database.assumed = None


def confirm_assumed() -> None:
    """Call it before an act that a rollback cannot undo, if the code may be running inside `assuming`."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    if not (reading := getattr(database, "assumed", None)):
        return
    database.assumed = None
    waiting, database.waiting = getattr(database, "waiting", None), None
    try:
        rows = query(*reading.statement)
    except Error as error:
        raise Outdated from error
    finally:
        database.waiting = waiting
    if rows != reading.rows:
        raise Outdated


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

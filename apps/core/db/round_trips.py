"""Saves round trips to PostgreSQL, each of which costs a small request more than its statement does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

_Statement = tuple[str, Sequence[Any]]
_waiting: ContextVar[list[_Statement] | None] = ContextVar("waiting statements", default=None)


def execute(sql: str, parameters: Sequence[Any]) -> None:
    """Runs a statement whose result nobody reads."""
    if (waiting := _waiting.get()) is not None:
        waiting.append((sql, parameters))
    else:
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(sql, parameters)


@contextmanager
def shared_round_trips() -> Iterator[None]:
    """Inside it, `execute` waits, and travels in front of the next query or at the block's end.

    The statements still run in order, so the only difference is that an error surfaces later. Use it inside a
    transaction, around code that neither catches database errors nor sets a savepoint.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql" or _waiting.get() is not None:
        yield
        return
    token = _waiting.set([])
    try:
        with database.execute_wrapper(_with_those_waiting):
            yield
            send_waiting()
    finally:
        _waiting.reset(token)


def send_waiting() -> None:
    """Call it before anything that uses the driver directly, and so passes Django's cursor by."""
    if waiting := _waiting.get():
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(*waiting.pop())


def _with_those_waiting(run: Callable[..., Any], sql: str, parameters: Any, many: bool, context: Any) -> Any:
    if not (waiting := _waiting.get()):
        return run(sql, parameters, many, context)
    if many or parameters is None:
        send_waiting()
        return run(sql, parameters, many, context)
    statements = [*waiting, (sql, parameters)]
    waiting.clear()
    every = [parameter for _sql, own in statements for parameter in own]
    result = run("; ".join(one for one, _own in statements), every, many, context)
    context["cursor"].cursor.set_result(-1)
    return result

"""Django's SQLite backend, with a deadline on every query."""

import math
import time
from collections.abc import Callable
from typing import Any

from django.db.backends.sqlite3 import base

from apps.core.db.deadlines import query_deadline

# SQLite asks whether to stop after this many of its steps, which take a few milliseconds.
_STEPS_BETWEEN_CHECKS = 200_000


class _Clock:
    """Runs only while SQLite works, so that a caller may take its time between two rows."""

    seconds = math.inf
    _first_check: float | None = None

    def start(self) -> None:
        self.seconds, self._first_check = query_deadline() or math.inf, None

    def has_run_out(self) -> bool:
        # It counts from the first check, because waiting for the write lock has a limit of its own.
        self._first_check = self._first_check or time.monotonic()
        return time.monotonic() - self._first_check > self.seconds


def _timed(method: Callable[..., Any]) -> Callable[..., Any]:
    def run(cursor: "_Cursor", *arguments: Any) -> Any:
        cursor.clock.start()
        try:
            return method(cursor, *arguments)
        finally:
            cursor.clock.seconds = math.inf

    return run


class _Cursor(base.SQLiteCursorWrapper):
    clock: _Clock

    execute = _timed(base.SQLiteCursorWrapper.execute)
    executemany = _timed(base.SQLiteCursorWrapper.executemany)
    fetchmany = _timed(base.SQLiteCursorWrapper.fetchmany)
    fetchall = _timed(base.SQLiteCursorWrapper.fetchall)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        connection, self._clock = super().get_new_connection(conn_params), _Clock()
        connection.set_progress_handler(self._clock.has_run_out, _STEPS_BETWEEN_CHECKS)
        return connection

    def create_cursor(self, name: str | None = None) -> Any:
        cursor = self.connection.cursor(factory=_Cursor)
        cursor.clock = self._clock
        return cursor

"""Django's PostgreSQL backend, with a deadline on every query.

A frozen server still acknowledges packets, so neither TCP's timeouts nor the server's own `statement_timeout`
ever end the wait. Only the client can.
"""

import time
from types import SimpleNamespace
from typing import Any

import psycopg
from django.db.backends.postgresql import base

from apps.core.db.deadlines import query_deadline
from apps.core.db.pooling import is_pooled

CANCEL_SECONDS = 2
# After the server has not answered, this process fails at once for so long, instead of waiting in every thread.
SILENT_SECONDS = 3
# A connection that answered this recently is not checked again before a request.
TRUSTED_SECONDS = 1


class _Connection(psycopg.Connection[Any]):
    answered_at = 0.0
    silent_until = 0.0

    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Any:
        cls._fail_if_silent()
        try:
            return super().connect(*arguments, **options)
        except psycopg.errors.ConnectionTimeout:
            cls._note_silence()
            raise

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            self._fail_if_silent()
        except psycopg.OperationalError:
            self.close()
            raise
        started, seconds = time.monotonic(), timeout or query_deadline()
        try:
            result = super().wait(gen, interval, seconds)
        except psycopg.OperationalError:
            if seconds and time.monotonic() - started >= seconds:
                self._give_up()
            raise
        self.answered_at = time.monotonic()
        return result

    def _give_up(self) -> None:
        """A server that takes the cancellation is alive, and only this query was slow."""
        try:
            self.cancel_safe(timeout=CANCEL_SECONDS)
        except psycopg.OperationalError:
            self._note_silence()
        self.close()

    @staticmethod
    def _note_silence() -> None:
        _Connection.silent_until = time.monotonic() + SILENT_SECONDS

    @staticmethod
    def _fail_if_silent() -> None:
        if time.monotonic() < _Connection.silent_until:
            raise psycopg.OperationalError("the database server has stopped answering")


class DatabaseWrapper(base.DatabaseWrapper):
    Database: Any = SimpleNamespace(**vars(psycopg) | {"connect": _Connection.connect})

    def chunked_cursor(self) -> Any:
        """Outside a transaction a pooler would lose a server-side cursor, so the rows are fetched at once."""
        if not self.in_atomic_block and is_pooled(self):
            return self.cursor()
        return super().chunked_cursor()

    def close_if_health_check_failed(self) -> None:
        if self.connection and not self.health_check_done and not self.connection.closed:
            self.health_check_done = time.monotonic() - self.connection.answered_at < TRUSTED_SECONDS
        super().close_if_health_check_failed()

"""A connection with a deadline on every query.

A frozen server still acknowledges packets, so neither TCP's timeouts nor the server's own `statement_timeout`
ever end the wait. Only the client can.
"""

import time
from typing import Any

import psycopg

from apps.core.db.deadlines import query_deadline

CANCEL_SECONDS = 2
# After the server has not answered, this process fails at once for so long, instead of waiting in every thread.
SILENT_SECONDS = 3


class Connection(psycopg.Connection[Any]):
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
        Connection.silent_until = time.monotonic() + SILENT_SECONDS

    @staticmethod
    def _fail_if_silent() -> None:
        if time.monotonic() < Connection.silent_until:
            raise psycopg.OperationalError("the database server has stopped answering")

"""Django's PostgreSQL backend, with deadlines, and with what `round_trips` needs."""

import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg.pq import Format

from apps.core.db.postgresql.connection import Connection
from apps.core.db.postgresql.prepared import PreparedStatements
from apps.core.db.round_trips import Outdated, Reading, Repeated, Statement, confirm_assumed

# A connection that answered this recently is not checked again before a request.
TRUSTED_SECONDS = 1

_BEGIN: Statement = ("BEGIN", ())


class _Cursor(psycopg.ClientCursor[Any]):
    """Sends the statements that are waiting in front of its own."""

    database: "DatabaseWrapper"

    def execute(self, query: Any, params: Any = None, **options: Any) -> Any:
        if self.database.assumed:
            confirm_assumed()
        if isinstance(query, Repeated) or (self.database.waiting and isinstance(params, list | tuple)):
            return self.send((query, params), **options)
        self.database.send_waiting()
        return super().execute(query, params, **options)

    def send(self, statement: Statement, assumed: Reading | None = None, **options: Any) -> Any:
        statements = [*(self.database.waiting or ()), statement]
        if self.database.waiting:
            self.database.waiting.clear()
        if assumed:
            statements.insert(0, (Repeated(assumed.statement[0]), assumed.statement[1]))
        sql, parameters = self.database.as_one(statements)
        # psycopg keeps the adapters that it has built only if the query is the last one again. They suit any query.
        if self._last_query:
            self._last_query = sql
        super().execute(sql, parameters, **options)
        if assumed:
            if self.fetchall() != assumed.rows:
                raise Outdated
            self.database.assumed = None
        return self.set_result(-1) if len(statements) > 1 else self

    def executemany(self, *arguments: Any, **options: Any) -> None:
        self.database.send_waiting()
        super().executemany(*arguments, **options)

    def copy(self, *arguments: Any, **options: Any) -> Any:
        self.database.send_waiting()
        return super().copy(*arguments, **options)


class DatabaseWrapper(base.DatabaseWrapper):
    Database: Any = SimpleNamespace(**vars(psycopg) | {"connect": Connection.connect})

    # A list only inside `atomic_in_few_round_trips`.
    waiting: list[Statement] | None = None
    # Set inside `assuming`, until it is confirmed.
    assumed: Reading | None = None
    is_pooled = False
    _prepared: PreparedStatements | None = None
    _own_cursor: _Cursor

    def init_connection_state(self) -> None:
        super().init_connection_state()
        # A pooler greets its clients with a process id of its own making, which no session has.
        (session,) = self.connection.execute("SELECT pg_backend_pid()").fetchone()
        self.is_pooled = session != self.connection.info.backend_pid
        self._prepared = None if self.is_pooled else PreparedStatements(self.connection)
        # Django's loader is written in Python. The driver's gives the same times, since the session is in UTC.
        loader = psycopg.adapters.get_loader(psycopg.adapters.types["timestamptz"].oid, Format.TEXT)
        self.connection.adapters.register_loader("timestamptz", loader)
        self._own_cursor = self.create_cursor()

    def create_cursor(self, name: str | None = None) -> Any:
        if name:
            self.send_waiting()
            named: Any = base.ServerSideCursor
            return named(self.connection, name, scrollable=False, withhold=not self.in_atomic_block)
        cursor = _Cursor(self.connection)
        cursor.database = self
        return cursor

    def chunked_cursor(self) -> Any:
        """Outside a transaction a pooler would lose a server-side cursor, so the rows are fetched at once."""
        self.ensure_connection()
        return self.cursor() if self.is_pooled and not self.in_atomic_block else super().chunked_cursor()

    def close_if_health_check_failed(self) -> None:
        if self.connection and not self.health_check_done and not self.connection.closed:
            self.health_check_done = time.monotonic() - self.connection.answered_at < TRUSTED_SECONDS
        super().close_if_health_check_failed()

    def as_one(self, statements: Sequence[Statement]) -> Statement:
        if prepared := self._prepared:
            prepared.drop_if_old()
        texts = [
            prepared.call_of(sql, len(own)) if prepared and isinstance(sql, Repeated) else sql
            for sql, own in statements
        ]
        return "; ".join(texts), [parameter for _sql, own in statements for parameter in own]

    def fetch(self, sql: Repeated, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Runs a query on one lasting cursor, because making Django's costs as much as the query does."""
        self.close_if_health_check_failed()
        if self.connection is None:
            self.ensure_connection()
        self.validate_no_broken_transaction()
        # Outside a transaction, a write would be committed before the rows could be compared.
        if self.assumed and not (self.in_atomic_block or sql.startswith("SELECT")):
            confirm_assumed()
        with self.wrap_database_errors:
            cursor = self._own_cursor.send((sql, parameters), self.assumed)
            rows: list[tuple[Any, ...]] = cursor.fetchall()
        # The driver's copy of the rows would stay in memory until the next query.
        cursor.pgresult.clear()
        return rows

    def send_waiting(self) -> None:
        if self.assumed:
            confirm_assumed()
        if self.waiting:
            with self.wrap_database_errors:
                self._own_cursor.execute(*self.waiting.pop())

    def _set_autocommit(self, autocommit: bool) -> None:
        if self.waiting is not None and not autocommit:
            self.waiting.append(_BEGIN)
            return
        # The transaction is over or the connection is new, so nothing would send what waited from now on.
        self.waiting = None
        if self.connection.autocommit != autocommit:
            super()._set_autocommit(autocommit)  # type: ignore[misc]

    def _commit(self) -> None:
        if self.waiting == [_BEGIN]:
            self.waiting.clear()
        elif self.waiting:
            self.waiting.append(("COMMIT", ()))
            self.send_waiting()
        else:
            super()._commit()  # type: ignore[misc]

    def _rollback(self) -> None:
        if self.waiting:
            self.waiting.clear()
        super()._rollback()  # type: ignore[misc]

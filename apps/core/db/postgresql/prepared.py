"""Lets PostgreSQL keep the plans of repeated statements. Planning them takes longer than running them.

psycopg can prepare statements too, but not several that travel as one.
"""

import time
from collections import Counter
from itertools import count
from typing import Any

USES_BEFORE_PREPARING = 3
# A statement with more comes from a large batch, and has a different number of them each time.
MOST_PARAMETERS = 12
# A plan that was made while a table was small may read all of it, so none is kept for long.
PLAN_SECONDS = 10


class PreparedStatements:
    """Those of one session."""

    def __init__(self, connection: Any) -> None:
        self._connection, self._numbers = connection, count()
        self._uses: Counter[str] = Counter()
        self._calls: dict[str, str] = {}
        self._expires_at = time.monotonic() + PLAN_SECONDS
        # Left to choose, PostgreSQL plans a statement that takes a list of keys again every time.
        connection.execute("SET plan_cache_mode = force_generic_plan")

    def drop_if_old(self) -> None:
        if time.monotonic() > self._expires_at:
            had_any, self._calls, self._uses = bool(self._calls), {}, Counter()
            self._expires_at = time.monotonic() + PLAN_SECONDS
            if had_any:
                self._connection.execute("DEALLOCATE ALL")

    def call_of(self, sql: str, parameters: int) -> str:
        """Returns SQL that does the same with the same parameters."""
        if call := self._calls.get(sql):
            return call
        if not 0 < parameters <= MOST_PARAMETERS:
            return sql
        self._uses[sql] += 1
        if self._uses[sql] < USES_BEFORE_PREPARING:
            return sql
        name = f"repeated_{next(self._numbers)}"
        numbered = sql % tuple(f"${position + 1}" for position in range(parameters))
        self._connection.execute(f"PREPARE {name} AS {numbered}")
        self._calls[sql] = call = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
        return call

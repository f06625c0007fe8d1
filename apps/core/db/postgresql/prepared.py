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
# A plan suits the size that its tables had, so none is kept for long.
PLAN_SECONDS = 10
# Repeated statements find a few rows by their keys. For a small table PostgreSQL would rather read it all, and go on
# doing so as it grows. `EXPLAIN` makes the plan now, so that no other query runs with this setting.
_PLAN_BY_INDEX = "SET enable_seqscan = off; EXPLAIN {}; RESET enable_seqscan"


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
        call = f"EXECUTE {name}({', '.join(['%s'] * parameters)})"
        planning = _PLAN_BY_INDEX.format(call.replace("%s", "NULL"))
        self._connection.execute(f"PREPARE {name} AS {numbered}; {planning}")
        self._calls[sql] = call
        return call

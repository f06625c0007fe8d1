"""Behind a pooler in transaction mode, each transaction may run in a different PostgreSQL session.

So nothing may rely on a session: not a lock, a setting, a prepared statement or a cursor.
"""

from typing import Any


def is_pooled(database: Any) -> bool:
    """A pooler greets its clients with a process id of its own making, which no session has."""
    if database.vendor != "postgresql":
        return False
    with database.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] != database.connection.info.backend_pid)

"""Behind a pooler in transaction mode, each transaction may run in a different PostgreSQL session.

So nothing may rely on a session: not a lock, a setting, a prepared statement or a cursor.
"""

from typing import Any


def is_pooled(database: Any) -> bool:
    database.ensure_connection()
    return bool(database.vendor == "postgresql" and database.is_pooled)

"""Keeps, in the database, the erasures that a restore has yet to apply again.

The list is committed with the restored rows, while the schema is still that of the backup's release. So its
table cannot come from a migration. Nor can it be the cache's, which discards entries when it is full.
"""

import msgspec
from django.db import connection

from apps.operations.backup.erasure_journal import Entries

_TABLE = "restore_pending_erasures"


def read() -> Entries | None:
    """Returns None when no restore is under way."""
    if _TABLE not in connection.introspection.table_names():
        return None
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT entries FROM {_TABLE}")
        row = cursor.fetchone()
    return msgspec.json.decode(row[0]) if row else None


def write(entries: Entries) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE} (id integer PRIMARY KEY, entries text NOT NULL)")
        cursor.execute(
            f"INSERT INTO {_TABLE} VALUES (1, %s) ON CONFLICT (id) DO UPDATE SET entries = excluded.entries",
            [msgspec.json.encode(entries).decode()],
        )


def clear() -> bool:
    """Returns False if another process cleared it first."""
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE FROM {_TABLE}")
        return cursor.rowcount > 0

"""Settings that make each database's query planner choose the right indexes."""

from typing import Any

from django.db import connection

from apps.core.db.pooling import is_pooled

_ROWS = 1_000_000
# How many of those rows share one value of each column. For other columns we assume `_FEW`.
_ROWS_A_VALUE = {
    **dict.fromkeys(("space_id", "chain_id"), _ROWS),
    **dict.fromkeys(("action", "grade_id", "bad"), 50_000),
    **dict.fromkeys(("cohort_id", "day"), 20_000),
}
_FEW = 8
# Partial indexes that may still hold most of their table.
_NOT_NARROW = ("short_turn_by_age", "kept_turn_by_age")
_LARGE_TABLES = (
    *("turns_turn", "turns_indexentry", "audit_receipt", "webhooks_event"),
    *("conversations_conversation", "conversations_message", "scores_score"),
)


def turn_jit_off(connection: Any, **_: Any) -> None:
    """Turns off JIT. PostgreSQL overestimates the retention subqueries, and compiles for longer than they
    run.
    """
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


def keep_jit_off_behind_a_pooler() -> None:
    """A pooler opens sessions that `turn_jit_off` never sees, so the setting becomes our role's default."""
    if not is_pooled(connection):
        return
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT reset_val, quote_ident(current_database()) FROM pg_settings WHERE name = 'jit'"
        )
        default, database = cursor.fetchone()
        if default != "off":
            cursor.execute(f"ALTER ROLE SESSION_USER IN DATABASE {database} SET jit = off")


def set_sqlite_statistics(**_: Any) -> None:
    """Gives SQLite fixed statistics that describe a large installation.

    Without statistics, SQLite assumes that any index which starts with the space is selective, and reads the
    whole space. Measured statistics would go out of date, and open connections would not reload them.
    """
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        # This creates the statistics table. At the end, it reloads it.
        cursor.execute("ANALYZE sqlite_master")
        cursor.execute("DELETE FROM sqlite_stat1")
        for table in _LARGE_TABLES:
            cursor.execute(f"PRAGMA index_list({table})")
            for _position, index, unique, _origin, partial in cursor.fetchall():
                cursor.execute(f'PRAGMA index_info("{index}")')
                columns = [row[2] for row in cursor.fetchall()]
                counts = _counts(
                    columns,
                    rows=_ROWS // 10 if partial and index not in _NOT_NARROW else _ROWS,
                    unique=unique,
                )
                cursor.execute("INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)", [table, index, counts])
        cursor.execute("ANALYZE sqlite_master")


def _counts(columns: list[str], *, rows: int, unique: bool) -> str:
    counts = [rows]
    for column in columns:
        counts.append(min(counts[-1], _ROWS_A_VALUE.get(column, _FEW)))
    if unique:
        counts[-1] = 1
    return " ".join(map(str, counts))

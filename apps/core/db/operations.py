"""Migration operations that Django's schema editor does not offer."""

from typing import Any

from django.db import migrations


def append_only(table: str) -> migrations.RunPython:
    """Makes the database itself refuse updates and deletes.

    SQLite drops triggers when a migration rebuilds a table, so such a migration must end with this again.
    """
    refusal = f"'{table} is append-only'"

    def forwards(_apps: Any, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            editor.execute(
                f"CREATE OR REPLACE FUNCTION {table}_refuse() RETURNS trigger LANGUAGE plpgsql AS "
                f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = {refusal}; END $$"
            )
            editor.execute(
                f"CREATE OR REPLACE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                f"EXECUTE FUNCTION {table}_refuse()"
            )
        else:
            for verb in ("update", "delete"):
                editor.execute(
                    f"CREATE TRIGGER IF NOT EXISTS {table}_no_{verb} BEFORE {verb} ON {table} "
                    f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
                )

    return migrations.RunPython(forwards, migrations.RunPython.noop)


def allow_updates(table: str) -> migrations.RunPython:
    """Lifts `append_only`. The same migration must end by putting it back."""

    def forwards(_apps: Any, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            editor.execute(f"DROP TRIGGER IF EXISTS {table}_append_only ON {table}")
        else:
            editor.execute(f"DROP TRIGGER IF EXISTS {table}_no_update")

    return migrations.RunPython(forwards, migrations.RunPython.noop)


def on_postgresql(statement: str) -> migrations.RunPython:
    def forwards(_apps: Any, editor: Any) -> None:
        if editor.connection.vendor == "postgresql":
            editor.execute(statement)

    return migrations.RunPython(forwards, migrations.RunPython.noop)

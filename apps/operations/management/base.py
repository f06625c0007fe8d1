import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, NotSupportedError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from apps.core.crypto.vault import ORGANISATION, has_data_keys, vault_of
from apps.core.db.migrating import build_schema
from apps.core.db.planner import keep_jit_off_behind_a_pooler
from apps.core.db.pooling import is_pooled
from apps.core.db.timeouts import lift_server_timeouts
from apps.core.errors import Problem


class ConsoleCommand(BaseCommand):
    """Brings the database up to date first, and turns a refusal into a message and exit status 1."""

    requires_system_checks = []
    prepares_database = True

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            _connect()
            if self.prepares_database:
                prepare_database()
            return super().execute(*args, **options)
        except Problem as problem:
            raise CommandError(problem.detail) from None


def _connect() -> None:
    try:
        connection.ensure_connection()
    except NotSupportedError as error:
        raise CommandError(f"{error} Upgrade the database server.") from None
    except DatabaseError as error:
        raise CommandError(f"Cannot reach the database: {error}") from None
    if is_pooled(connection):
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("SELECT 1")
        except DatabaseError as error:
            raise CommandError(
                f"The connection pooler refused a transaction. Put it in transaction or session mode. It said: {error}"
            ) from None


def prepare_database() -> None:
    with _migration_lock():
        if installed := has_data_keys():
            vault_of(ORGANISATION)  # Refuses the wrong master key before anything is changed.
        keep_jit_off_behind_a_pooler()
        call_command("createcachetable", verbosity=0)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()) or not installed:
            build_schema()
            # It has nothing left to apply, but sends the signals that make permissions and the organisation.
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Several processes may start at once, and only one may migrate. The others wait for as long as it takes.

    On PostgreSQL all the migrations share one transaction, because behind a pooler no lock can outlast one.
    """
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with transaction.atomic(), connection.cursor() as cursor:
        lift_server_timeouts()
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext('niadra-console migrate'))")
        yield

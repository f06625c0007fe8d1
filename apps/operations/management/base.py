import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from apps.core.crypto.vault import ORGANISATION, has_data_keys, vault_of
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
    except OperationalError as error:
        raise CommandError(f"Cannot reach the database: {error}") from None


def prepare_database() -> None:
    with _migration_lock():
        if installed := has_data_keys():
            vault_of(ORGANISATION)  # Refuses the wrong master key before anything is changed.
        call_command("createcachetable", verbosity=0)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()) or not installed:
            call_command("migrate", verbosity=0, interactive=False)


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Several processes may start at once, and only one may migrate."""
    if connection.vendor == "sqlite":
        with (settings.DATA_DIR / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('niadra-console migrate'))")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(hashtext('niadra-console migrate'))")

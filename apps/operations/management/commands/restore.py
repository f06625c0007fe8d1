from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import DatabaseError

from apps.audit.actors import operator
from apps.operations.backup import erasure_journal, restoring
from apps.operations.management.base import ConsoleCommand, prepare_database


class Command(ConsoleCommand):
    help = "Fill an empty database from a backup, then apply again the erasures made since."
    prepares_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--erasures", type=Path, metavar="FILE", help=f"the old installation's {erasure_journal.NAME}"
        )

    def handle(self, *, file: Path, erasures: Path | None, **_: Any) -> None:
        own_journal = settings.DATA_DIR / erasure_journal.NAME
        journals = [path for path in (erasures, own_journal if own_journal.exists() else None) if path]
        try:
            filled = restoring.begin(file, erasure_journal.merge(*map(erasure_journal.read, journals)))
        except OSError as error:
            raise CommandError(f"Cannot read {error.filename}: {error.strerror}.") from None
        except DatabaseError as error:
            raise CommandError(f"Nothing was restored. The database said: {error}") from None
        prepare_database()
        reapplied = restoring.finish(actor=operator())
        self.stdout.write(f"Restored {file}." if filled else "Finished the restore that had been stopped.")
        if journals or not filled:
            self.stdout.write(f"Erasures made after the backup and applied again: {reapplied}.")
        else:
            self.stdout.write("No journal of erasures was given, so any made after this backup are undone.")

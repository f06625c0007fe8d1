from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.audit.actors import operator
from apps.audit.services import write_receipt
from apps.console.management.base import ConsoleCommand, prepare_database
from apps.core.vault import ORGANISATION
from apps.operations.backup import erasure_journal
from apps.operations.backup.tables import restore
from apps.privacy.erasure import reapply_erasures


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
        journal = erasures or (own_journal if own_journal.exists() else None)
        try:
            entries = erasure_journal.read(journal) if journal else []
            restore(file)
        except OSError as error:
            raise CommandError(f"Cannot read {error.filename}: {error.strerror}.") from None
        prepare_database()
        write_receipt(ORGANISATION, "backup.restored", actor=operator(), target="organisation")
        reapply_erasures(entries, operator())
        self.stdout.write(f"Restored {file}.")
        if journal:
            self.stdout.write(f"The {len(entries)} erasures in {journal} are in effect.")
        else:
            self.stdout.write("No journal of erasures was given, so any made after this backup are undone.")

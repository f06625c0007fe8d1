from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError
from django.db import connection

from apps.access.models import User
from apps.audit.actors import operator
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION, has_data_keys, vault_of
from apps.operations.backup.tables import back_up
from apps.operations.management.base import ConsoleCommand, prepare_database
from apps.spaces.models import Project


class Command(ConsoleCommand):
    help = "Write the whole installation to one encrypted file, while it runs."
    # A backup made just after an upgrade was installed must still be one that the earlier version can restore.
    prepares_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **_: Any) -> str:
        if file.exists():
            raise CommandError(f"{file} already exists. Choose a new name.")
        if not has_data_keys() or not (Project.objects.exists() or User.objects.exists()):
            raise CommandError(
                f"The database {connection.settings_dict['NAME']} has no project and no person to back up. "
                "Set NIADRA_DATA_DIR and DATABASE_URL as they are for the server."
            )
        vault_of(ORGANISATION)  # Refuses the wrong master key.
        try:
            back_up(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        prepare_database()
        write_receipt(ORGANISATION, "backup.made", actor=operator(), target="organisation")
        return f"Wrote {file}. It opens only with the master key, so keep a copy of that apart from it."

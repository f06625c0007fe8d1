import os
from typing import Any

from django.core.management import CommandError

from apps.audit.actors import operator
from apps.operations.management.base import ConsoleCommand
from apps.operations.master_key import rotate_key_file, rotate_to


class Command(ConsoleCommand):
    help = "Change the master key: to NIADRA_NEW_MASTER_KEY, or else to a new master.key in the data folder."

    def handle(self, **_: Any) -> str:
        if new_key := os.environ.get("NIADRA_NEW_MASTER_KEY", "").strip():
            rotate_to(new_key, actor=operator())
            return "Done. Set NIADRA_MASTER_KEY to the new key and restart every process. Older backups need the old."
        if os.environ.get("NIADRA_MASTER_KEY"):
            raise CommandError("Give the new key in NIADRA_NEW_MASTER_KEY.")
        retired = rotate_key_file(actor=operator())
        return f"Done. Restart every process. Older backups need the old key, which is now {retired}."

from typing import Any

from apps.audit.actors import operator
from apps.console.management.base import ConsoleCommand
from apps.privacy.sweep import sweep_all


class Command(ConsoleCommand):
    help = "Delete the turns and messages that have expired, once."

    def handle(self, **_: Any) -> None:
        for slug, deleted in sweep_all(actor=operator()).items():
            self.stdout.write(f"{slug}: deleted {deleted['turns']} turns and {deleted['messages']} messages")

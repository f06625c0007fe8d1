from typing import Any

from django.core.management import CommandError

from apps.audit.actors import operator
from apps.operations.management.base import ConsoleCommand
from apps.privacy.drops import run_drops
from apps.privacy.erasure import run_erasures
from apps.privacy.models import Erasure, Request, ValueDrop
from apps.privacy.sweep import sweep_all


class Command(ConsoleCommand):
    help = "Finish waiting erasures and value drops, then delete the turns and messages that have expired."

    def handle(self, **_: Any) -> None:
        run_erasures()
        run_drops()
        for slug, deleted in sweep_all(actor=operator()).items():
            self.stdout.write(f"{slug}: deleted {deleted['turns']} turns and {deleted['messages']} messages")
        if any(model.objects.filter(status=Request.Status.FAILED).exists() for model in (Erasure, ValueDrop)):
            raise CommandError("An erasure or a value drop has failed. It is tried again after a minute.")

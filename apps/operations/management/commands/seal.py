from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.evidence.models import StampOutage
from apps.evidence.sealing import seal_all
from apps.evidence.selectors import chain_names
from apps.evidence.stamping import stamp_seals
from apps.operations.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Seal every UTC day that has ended and has no seal yet. With a time-stamping authority, stamp each seal."

    def handle(self, **_: Any) -> None:
        seals, names = seal_all(), chain_names()
        for seal in seals:
            turns, messages = seal.facts["turns"], seal.facts["messages"]
            self.stdout.write(
                f"{names[seal.chain_id]} {seal.day}: {turns['count']} kept turns, root {turns['root']}, "
                f"{messages['count']} messages"
            )
        if not seals:
            self.stdout.write("Every day that has ended is already sealed.")
        if settings.TSA_URL:
            self.stdout.write(f"Seals stamped: {stamp_seals(most=None)}.")
            if outage := StampOutage.objects.first():
                raise CommandError(
                    f"The time-stamping authority failed. {outage.cause} A job will try again."
                )

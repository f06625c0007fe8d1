from typing import Any

from apps.evidence.sealing import seal_all
from apps.evidence.selectors import chain_names
from apps.operations.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Seal every UTC day that has ended and has no seal yet."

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

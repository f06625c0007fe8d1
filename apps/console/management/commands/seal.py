from typing import Any

from apps.console.management.base import ConsoleCommand
from apps.evidence.sealing import seal_all
from apps.spaces.models import Space


class Command(ConsoleCommand):
    help = "Seal every UTC day that has ended and has no seal yet."

    def handle(self, **_: Any) -> None:
        seals = seal_all()
        slugs = dict(Space.objects.values_list("id", "slug"))
        for seal in seals:
            turns = seal.facts["turns"]
            name = slugs.get(seal.chain_id, "organisation")
            self.stdout.write(f"{name} {seal.day}: {turns['count']} kept turns, root {turns['root']}")
        if not seals:
            self.stdout.write("Every day that has ended is already sealed.")

from argparse import ArgumentParser
from collections import Counter
from datetime import date
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.management import CommandError

from apps.core.crypto.signing import public_key
from apps.evidence.checks import check_day
from apps.evidence.selectors import chain_names
from apps.evidence.verification.days import days_of
from apps.operations.management.base import ConsoleCommand


class Broken(CommandError):
    """The check ran to its end, and found a break."""


class Command(ConsoleCommand):
    help = "Check every receipt, seal, stamp, kept turn and sealed message. Exit 1 on a break, 2 if it cannot check."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--space", metavar="SLUG", help="only this space, or `organisation`")
        parser.add_argument("--day", type=date.fromisoformat, metavar="YYYY-MM-DD", help="only this UTC day")

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except CommandError as error:
            error.returncode = 1 if isinstance(error, Broken) else 2
            raise

    def handle(self, *, space: str | None, day: date | None, **_: Any) -> None:
        names = chain_names()
        chains = {chain_id: name for chain_id, name in names.items() if space in (None, name)}
        if not chains:
            raise CommandError(f"There is no such space. Choose from: {', '.join(names.values())}.")
        days = {chain_id: [one for one in days_of(chain_id) if day in (None, one)] for chain_id in chains}
        if not any(days.values()):
            raise CommandError("That day is in the future, or before the first receipt.")
        self.stdout.write(f"Signing key: {public_key()}")
        totals = sum((self._verify(key, name, days[key]) for key, name in chains.items()), Counter[str]())
        if totals["sealed"] and not settings.TSA_CERTIFICATES:
            self.stdout.write(
                "No time-stamping authority is configured, so only the key's holder vouches for the seals' dates."
            )
        if totals["breaks"]:
            raise Broken(f"The evidence does not verify. Breaks: {totals['breaks']}.")
        if settings.TSA_CERTIFICATES and (totals["late"] or totals["missing"]):
            self.stdout.write(
                "There is no break, but not every seal was stamped on time. "
                f"Late: {totals['late']}. Not stamped: {totals['missing']}."
            )
        else:
            self.stdout.write("Everything verifies.")

    def _verify(self, chain_id: UUID, name: str, days: list[date]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for day in days:
            report = check_day(chain_id, day)
            totals.update(report.counts, receipts=report.receipts["count"], breaks=report.break_count)
            totals["sealed"] += report.sealed is not None
            if report.stamp:
                totals[report.stamp.state] += 1
                if settings.TSA_CERTIFICATES and report.stamp.state in ("late", "missing"):
                    self.stdout.write(f"{name} {day}: Seal: {report.stamp.sentence}")
            for found in report.breaks:
                self.stdout.write(f"{name} {day}: {found.place}: {found.meaning} ({found.reason})")
            if unlisted := report.break_count - len(report.breaks):
                self.stdout.write(f"{name} {day}: and {unlisted} more")
        self.stdout.write(
            f"{name}: {totals['sealed']} sealed days, {totals['receipts']} receipts, {totals['present']} kept turns "
            f"({totals['rewritten']} lawfully rewritten), {totals['removed']} lawfully removed, "
            f"{totals['messages_present']} sealed messages, {totals['breaks']} breaks"
        )
        if settings.TSA_CERTIFICATES:
            self.stdout.write(f"{name}: {totals['on_time']} of {totals['sealed']} seals stamped on time")
        return totals

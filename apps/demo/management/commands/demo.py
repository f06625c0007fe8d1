from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.utils import timezone

from apps.access.rules import Role
from apps.core.crypto.vault import has_data_keys
from apps.demo import folder, month, time_travel
from apps.operations.management.base import prepare_database
from apps.operations.management.commands import serve
from apps.spaces.models import Project


class Command(serve.Command):
    help = "Serve a month of invented data from a folder and database of its own, with a way in as each role."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--fresh", action="store_true", help="delete the demo's data and make it again")

    def execute(self, *args: Any, **options: Any) -> str | None:
        if settings.ROOT_URLCONF != "apps.demo.urls":
            raise CommandError(
                "Start it as `./run demo` or `niadra-console demo`, which keep it from real data."
            )
        # This comes first, so that nothing is deleted when the demo cannot be made again.
        a_month_ago = time_travel.to(month.first_day(timezone.now()))
        with folder.claimed(emptied=options["fresh"]):
            # The organisation's receipts cannot be dated before the day that its database was made.
            # An earlier version's database is upgraded today, because migrations look at its latest turns.
            with nullcontext() if has_data_keys() else a_month_ago:
                prepare_database()
            return super().execute(*args, **options)

    def handle(self, *, bind: str, **options: Any) -> None:
        # Bind now, so that a busy port is reported before the data is made, and so that the links have the
        # real port when port 0 was asked for.
        with serve.listen(bind) as listener:
            host, port = bind.rpartition(":")[0], listener.getsockname()[1]
        secret = folder.demo_secret()
        if Project.objects.exists():
            self.stdout.write(f"The demo in {settings.DATA_DIR} is as you left it. --fresh makes it again.")
        else:
            self.stdout.write(f"Making a month of data in {settings.DATA_DIR}")
            month.live_a_month(secret, self._show_progress)

        url = f"http://{serve.reachable_host(bind)}:{port}"
        self.stdout.write("\nOpen a link to sign in with that role:")
        for role in Role.values:
            self.stdout.write(f"  {role:<12} {url}/demo/{secret}/{role}")
        self.stdout.write(f"When a page asks for your password, it is {secret}")
        self.stdout.write('Something to search for under Turns: "rain jacket" drizzle')
        self.stdout.write(f"A customer to look up under Complaints: {month.CUSTOMER_PHONE}\n\n")
        super().handle(bind=f"{host}:{port}", **options)

    def _show_progress(self, day: int) -> None:
        in_place = self.stdout.isatty() and day < month.DAYS
        if in_place or day % 5 == 0:
            self.stdout.write(f"  day {day} of {month.DAYS}", ending="\r" if in_place else "\n")
            self.stdout.flush()

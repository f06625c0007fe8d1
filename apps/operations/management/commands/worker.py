from typing import Any

from apps.operations.management.base import ConsoleCommand
from apps.operations.management.broker import refuse_unusable_broker
from niadra_console.processes import run_jobs


class Command(ConsoleCommand):
    help = "Run the background jobs and their schedule, beside `serve --no-jobs`."

    def handle(self, **_: Any) -> None:
        refuse_unusable_broker()
        run_jobs()

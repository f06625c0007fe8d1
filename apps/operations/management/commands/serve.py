import os
import socket
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.access.services.invitations import first_admin_link
from apps.core.links import DEFAULT_BIND, remember_served_at
from apps.operations.management.base import ConsoleCommand
from apps.operations.management.broker import refuse_unusable_broker
from niadra_console.processes import WebServer, run_jobs, supervise


class Command(ConsoleCommand):
    help = "Serve the console and the API, with the background jobs beside them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", default=DEFAULT_BIND, metavar="HOST:PORT")
        parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 4), help="web processes")
        parser.add_argument("--no-jobs", action="store_true", help="leave the jobs to `worker`")

    def handle(self, *, bind: str, workers: int, no_jobs: bool, **_: Any) -> None:
        if workers < 1:
            raise CommandError("--workers takes a number above 0.")
        if not no_jobs:
            refuse_unusable_broker()
        # Listening first means that the link works as soon as it is printed.
        listener = listen(bind)
        host = reachable_host(bind)
        settings.ALLOWED_HOSTS.append(host)
        url = settings.PUBLIC_URL or f"http://{host}:{listener.getsockname()[1]}"
        remember_served_at(url)
        self.stdout.write(f"Niadra Console is at {url}")
        if link := first_admin_link():
            self.stdout.write(f"Create the first admin with this one-use link: {url}{link.path}")
        self.stdout.flush()
        sys.exit(supervise(lambda: WebServer(listener, workers).run(), None if no_jobs else run_jobs))


def reachable_host(bind: str) -> str:
    host = bind.rpartition(":")[0]
    return {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)


def listen(bind: str) -> socket.socket:
    host, _, port = bind.rpartition(":")
    if not host or not port.isdecimal():
        raise CommandError(f"--bind takes HOST:PORT, such as {DEFAULT_BIND}.")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {bind}: {error}. Choose another with --bind.") from None

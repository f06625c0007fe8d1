from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from apps.access.services.people import person_with_email
from apps.access.services.tokens import DEFAULT_DAYS, issue_token
from apps.audit.actors import operator
from apps.operations.management.base import ConsoleCommand
from apps.spaces.models import Space


class Command(ConsoleCommand):
    help = "Print a personal API token for one person in one space."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--space", required=True, metavar="SLUG")
        parser.add_argument("--days", type=int, default=DEFAULT_DAYS, help="how long it lasts")

    def handle(self, *, email: str, space: str, days: int, **_: Any) -> str:
        user = person_with_email(email)
        if not (named := Space.objects.filter(slug=space).first()):
            slugs = ", ".join(Space.objects.order_by("slug").values_list("slug", flat=True))
            raise CommandError(f"There is no such space. The spaces are: {slugs or 'none yet'}.")
        return issue_token(user, named, days=days, label="command line", actor=operator())

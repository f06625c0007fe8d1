from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from apps.access.services.invitations import invite_again
from apps.access.services.people import person_with_email, reset_second_factor
from apps.audit.actors import operator
from apps.core.links import public_url
from apps.operations.management.base import ConsoleCommand


class Command(ConsoleCommand):
    help = "Print a link that sets a person's password, for when no admin can sign in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--second-factor", action="store_true", help="also remove their authenticator")

    @transaction.atomic
    def handle(self, *, email: str, second_factor: bool, **_: Any) -> str:
        user = person_with_email(email)
        link = invite_again(user, actor=operator())
        if second_factor:
            reset_second_factor(user, reason="Reset on the server with `recover`.", actor=operator())
        return public_url() + link.path

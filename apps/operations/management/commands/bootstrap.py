import json
from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from apps.access.bindings import Binding
from apps.access.models import User
from apps.access.rules import Role
from apps.access.services.invitations import invite, invite_again
from apps.access.services.people import clean_email
from apps.audit.actors import operator
from apps.core.links import public_url
from apps.operations.management.base import ConsoleCommand
from apps.spaces.models import Project
from apps.spaces.services.projects import DEFAULT_REGION, create_project


class Command(ConsoleCommand):
    help = "Create a project and invite an admin, unattended, and print JSON. Safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", required=True, metavar="SLUG")
        parser.add_argument("--admin", required=True, metavar="EMAIL")
        parser.add_argument("--region", default=DEFAULT_REGION)

    @transaction.atomic
    def handle(self, *, project: str, admin: str, region: str, **_: Any) -> str:
        created = Project.objects.filter(slug=project).first() or create_project(
            name=project, slug=project, region=region, actor=operator()
        )
        if user := User.objects.filter(email=clean_email(admin)).first():
            # Running this again must not be a way to take over an account that is in use.
            unused = user.is_active and not user.has_usable_password() and not user.last_login
            link = invite_again(user, actor=operator()) if unused else None
        else:
            link = invite(admin, [Binding(Role.ADMIN)], actor=operator())[1]
        spaces = {
            space.environment: {"space_id": str(space.id), "slug": space.slug}
            for space in created.spaces.all()
        }
        return json.dumps({"invitation_url": link and public_url() + link.path, "spaces": spaces}, indent=2)

import re
from collections.abc import Iterable
from itertools import count

from django.db import transaction
from django.dispatch import Signal
from django.utils.text import slugify
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import open_chain, write_receipt
from apps.core.crypto.vault import ORGANISATION, create_data_key
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid
from apps.spaces.models import Organisation, Project, Space

DEFAULT_REGION = "local"
# Sent inside the transaction, once the project has its spaces.
project_created = Signal()

# The slug and the region are both part of each key, which the SDK splits at underscores and reads as DNS
# labels.
_SLUG = re.compile(r"[a-z][a-z0-9-]{1,30}[a-z0-9]")
_DNS_LABEL = re.compile(r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?")


@transaction.atomic
def create_organisation() -> None:
    Organisation.objects.get_or_create(only_one=True)
    create_data_key(ORGANISATION)
    open_chain(ORGANISATION)


@transaction.atomic
def create_project(*, name: str, slug: str = "", region: str = DEFAULT_REGION, actor: Actor) -> Project:
    """Creates a project and its two spaces. Without a slug, one is made from the name."""
    lock("projects")
    name = _free_name(name, Project.objects.all())
    slug = slug or _slug_for(name)
    if not _SLUG.fullmatch(slug):
        raise Invalid("slug", _("use 3 to 32 lower-case letters, digits or hyphens, starting with a letter"))
    if not _DNS_LABEL.fullmatch(region):
        raise Invalid("region", _("use up to 63 lower-case letters, digits or hyphens"))
    if _is_taken(slug):
        raise Conflict(_("Another project already uses this slug."))

    project = Project.objects.create(
        organisation=Organisation.objects.get(), name=name, slug=slug, region=region
    )
    for environment, space_slug in _space_slugs(slug).items():
        space = Space.objects.create(project=project, environment=environment, slug=space_slug)
        create_data_key(space.id)
        open_chain(space.id)
    project_created.send(Project)
    write_receipt(
        ORGANISATION, "project.created", actor=actor, target=f"project:{project.id}", detail={"slug": slug}
    )
    return project


@transaction.atomic
def rename_project(project: Project, name: str, *, actor: Actor) -> Project:
    """Changes only the name. The slug and the region are part of every key, so they can never change."""
    lock("projects")
    project.name = _free_name(name, Project.objects.exclude(id=project.id))
    project.save(update_fields=["name"])
    detail = {"name": project.name}
    write_receipt(ORGANISATION, "project.edited", actor=actor, target=f"project:{project.id}", detail=detail)
    return project


def _free_name(name: str, others: Iterable[Project]) -> str:
    """Refuses a name that looks like another project's, since pages tell projects apart by name alone."""
    if not (name := " ".join(name.split())):
        raise Invalid("name", _("required"))
    if any(" ".join(other.name.split()).casefold() == name.casefold() for other in others):
        raise Conflict(_("Another project already has this name."))
    return name


def _slug_for(name: str) -> str:
    stem = slugify(name.replace("_", " "))[:32].strip("-")
    if not _SLUG.fullmatch(stem):
        stem = f"project-{stem}"[:32].strip("-")
    slug, numbers = stem, count(2)
    while _is_taken(slug):
        suffix = f"-{next(numbers)}"
        slug = stem[: 32 - len(suffix)].rstrip("-") + suffix
    return slug


def _space_slugs(slug: str) -> dict[str, str]:
    return {Space.Environment.SANDBOX.value: f"{slug}-sandbox", Space.Environment.PRODUCTION.value: slug}


def _is_taken(slug: str) -> bool:
    return Space.objects.filter(slug__in=_space_slugs(slug).values()).exists()

import re

from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import open_chain, write_receipt
from apps.core.crypto.vault import ORGANISATION, create_data_key
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid
from apps.spaces.models import Organisation, Project, Space

DEFAULT_REGION = "local"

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
def create_project(*, name: str, slug: str, region: str = DEFAULT_REGION, actor: Actor) -> Project:
    if not _SLUG.fullmatch(slug):
        raise Invalid("slug", _("use 3 to 32 lower-case letters, digits or hyphens, starting with a letter"))
    if not _DNS_LABEL.fullmatch(region):
        raise Invalid("region", _("use up to 63 lower-case letters, digits or hyphens"))
    slugs = {Space.Environment.SANDBOX: f"{slug}-sandbox", Space.Environment.PRODUCTION: slug}
    lock("projects")
    if Space.objects.filter(slug__in=slugs.values()).exists():
        raise Conflict(_("Another project already uses this slug."))

    project = Project.objects.create(
        organisation=Organisation.objects.get(), name=name, slug=slug, region=region
    )
    for environment, space_slug in slugs.items():
        space = Space.objects.create(project=project, environment=environment.value, slug=space_slug)
        create_data_key(space.id)
        open_chain(space.id)
    write_receipt(
        ORGANISATION, "project.created", actor=actor, target=f"project:{project.id}", detail={"slug": slug}
    )
    return project


@transaction.atomic
def rename_project(project: Project, name: str, *, actor: Actor) -> Project:
    """Changes only the name. The slug and the region are part of every key, so they can never change."""
    if not (name := name.strip()):
        raise Invalid("name", _("required"))
    project.name = name
    project.save(update_fields=["name"])
    detail = {"name": name}
    write_receipt(ORGANISATION, "project.edited", actor=actor, target=f"project:{project.id}", detail=detail)
    return project

"""Converts between the roles that the API and forms use (bindings) and the rows that store them (grants)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.contrib.auth.models import Permission
from django.db.models import Model
from django.utils.translation import gettext as _
from guardian.ctypes import get_content_type

from apps.access.models import Grant, User
from apps.access.rules import SERVICE_ROLES, Role
from apps.audit.actors import Actor
from apps.core.errors import Invalid, NotFound
from apps.spaces.models import Organisation, Source, Space


class Binding(msgspec.Struct, forbid_unknown_fields=True):
    """A role in one space, or in the whole organisation if there is no `space_id`.

    The vendor role applies only to the sources in `source_ids`.
    """

    role: Role
    space_id: UUID | None = None
    source_ids: Annotated[list[UUID], msgspec.Meta(max_length=500)] = []


def bindings_of(users: Iterable[User]) -> dict[UUID, list[Binding]]:
    grants = Grant.objects.filter(user__in=list(users)).order_by("id")
    rows = list(grants.values_list("user_id", "permission__codename", "content_type__model", "object_pk"))
    source_ids = [pk for _user, _role, model, pk in rows if model == "source"]
    space_of = dict(Source.objects.filter(id__in=source_ids).values_list("id", "space_id"))

    found: dict[UUID, dict[tuple[str, UUID | None], Binding]] = defaultdict(dict)
    for user_id, role, model, pk in rows:
        space_id = space_of[UUID(pk)] if model == "source" else UUID(pk) if model == "space" else None
        binding = found[user_id].setdefault((role, space_id), Binding(Role(role), space_id))
        if model == "source":
            binding.source_ids.append(UUID(pk))
    return defaultdict(list, {user_id: list(held.values()) for user_id, held in found.items()})


def bindings_in(stored: Any) -> list[Binding]:
    return msgspec.convert(stored, list[Binding])


def check_bindings(user: User, bindings: Sequence[Binding]) -> None:
    if not 1 <= len(bindings) <= 32:
        raise Invalid("roles", _("give 1 to 32 roles"))
    for index, binding in enumerate(bindings):
        if user.is_service and binding.role not in SERVICE_ROLES:
            raise Invalid(
                f"roles[{index}].role", _("a service account can hold only integration or analysis")
            )
        _targets(binding, f"roles[{index}]")


def replace_grants(user: User, bindings: Sequence[Binding], *, actor: Actor) -> None:
    """Gives the person exactly these roles. A role that they already had still says who gave it, and when."""
    kept = [grant.pk for grant in add_grants(user, bindings, actor=actor)]
    Grant.objects.filter(user=user).exclude(pk__in=kept).delete()


def add_grants(
    user: User, bindings: Sequence[Binding], approved_by: str = "", *, actor: Actor
) -> list[Grant]:
    return [
        grant_role(user, binding.role, target, granted_by=actor.label, approved_by=approved_by)
        for binding in bindings
        for target in _targets(binding, "roles")
    ]


def grant_role(user: User, role: Role, target: Model, *, granted_by: str, approved_by: str = "") -> Grant:
    defaults = {"granted_by": granted_by, "approved_by": approved_by}
    return Grant.objects.get_or_create(user=user, **placing(role, target), defaults=defaults)[0]


def placing(role: Role, target: Model) -> dict[str, Any]:
    """Returns the columns of a grant that say which role it is, and where."""
    content_type = get_content_type(target)
    permission = Permission.objects.get(content_type=content_type, codename=role.value)
    return {"permission": permission, "content_type": content_type, "object_pk": str(target.pk)}


def _targets(binding: Binding, field: str) -> Sequence[Model]:
    if (binding.role == Role.VENDOR) != bool(binding.source_ids):
        raise Invalid(f"{field}.source_ids", _("the vendor role needs sources, and no other role takes any"))
    space = Space.objects.filter(id=binding.space_id).first() if binding.space_id else None
    if binding.space_id and not space:
        raise NotFound(_("There is no such space."))
    if not binding.source_ids:
        return [space or Organisation.objects.get()]
    sources = list((space.sources if space else Source.objects).filter(id__in=binding.source_ids))
    if len(sources) < len(set(binding.source_ids)):
        raise Invalid(f"{field}.source_ids", _("no such source in that space"))
    return sources

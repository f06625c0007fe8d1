"""The provider's groups, whose members get the roles that the operator has mapped to them."""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q, QuerySet
from scim2_models import InvalidValueException, Meta, UniquenessException

from apps.access.models import User
from apps.access.services import provisioning
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION
from apps.scim import people, resources
from apps.scim.models import Group, Membership
from apps.scim.resources import check_name, name_key


def rows() -> QuerySet[Group]:
    return Group.objects.order_by("created_at", "id")


def named(name: str) -> Q:
    return Q(name_key=name_key(name))


def with_external_id(external_id: str) -> Q:
    return Q(external_id=external_id)


def as_resources(groups: Iterable[Group]) -> list[resources.Group]:
    groups, members = list(groups), defaultdict(list)
    memberships = Membership.objects.filter(group__in=groups).order_by("id")
    for group_id, user_id in memberships.values_list("group_id", "user_id"):
        members[group_id].append(
            resources.Member.model_validate({"value": str(user_id), "$ref": f"Users/{user_id}"})
        )
    return [
        resources.Group(
            id=str(group.id),
            external_id=group.external_id or None,
            display_name=group.name,
            members=members[group.id] or None,
            meta=Meta(resource_type="Group", created=group.created_at, last_modified=group.updated_at),
        )
        for group in groups
    ]


def create(resource: resources.Group) -> Group:
    return update(Group(), resource, action="group.created")


def update(group: Group, resource: resources.Group, action: str = "group.changed") -> Group:
    earlier_names = [group.name, group.external_id]
    group.name = check_name(resource.display_name, "displayName", required=True)
    group.external_id = check_name(resource.external_id, "externalId")
    group.name_key = name_key(group.name)
    if rows().filter(named(group.name)).exclude(id=group.id).exists():
        raise UniquenessException(detail="Another group already has this displayName.")
    group.save()

    before, after = set(group.memberships.values_list("user_id", flat=True)), _member_ids(resource)
    group.memberships.filter(user_id__in=before - after).delete()
    Membership.objects.bulk_create(Membership(group=group, user_id=user_id) for user_id in after - before)
    names = [group.name, group.external_id]
    affected = before ^ after if names == earlier_names else before | after
    provisioning.groups_changed(affected, earlier_names, names)
    _write_receipt(group, action, joined=len(after - before), left=len(before - after))
    return group


def delete(group: Group) -> None:
    members = set(group.memberships.values_list("user_id", flat=True))
    group.memberships.all().delete()
    provisioning.groups_changed(members, [group.name, group.external_id], [])
    _write_receipt(group, "group.deleted", left=len(members))
    group.delete()


def _member_ids(resource: resources.Group) -> set[UUID]:
    """Leaves out people whom the provider has deleted, since its lists can lag behind."""
    try:
        ids = {UUID(member.value or "") for member in resource.members or []}
    except ValueError:
        ids = None
    if ids is None or User.objects.filter(id__in=ids, is_service=False).count() < len(ids):
        raise InvalidValueException(
            detail="Each member's value must be the id of a user. Groups do not nest."
        )
    return set(people.rows().filter(id__in=ids).values_list("id", flat=True))


def _write_receipt(group: Group, action: str, **counts: int) -> None:
    detail = {"name": group.name, **counts}
    write_receipt(ORGANISATION, action, actor=provisioning.SCIM, target=f"group:{group.id}", detail=detail)

"""People as SCIM users. Everyone is one, so that a provider also finds those who were here before it."""

from collections.abc import Iterable
from contextlib import suppress

from django.db import transaction
from django.db.models import Q, QuerySet
from scim2_models import InvalidValueException, Meta, UniquenessException

from apps.access.models import User
from apps.access.services import provisioning
from apps.access.services.people import clean_email
from apps.core.errors import Conflict, Invalid
from apps.scim import resources
from apps.scim.models import Profile
from apps.scim.resources import check_name, name_key

_KEPT = {"user_name", "external_id", "name", "display_name", "active", "emails"}


class NoAddress(InvalidValueException):
    _default_detail = "Give the person's e-mail address in emails, or as their userName."


def rows() -> QuerySet[User]:
    """Someone whom the provider deleted is hidden, unless an admin has let them in again."""
    known = Q(is_active=True) | Q(profile__isnull=True) | Q(profile__name_key__isnull=False)
    return User.objects.filter(known, is_service=False).select_related("profile").order_by("created_at", "id")


def named(name: str) -> Q:
    return Q(profile__name_key=name_key(name)) | Q(profile__name_key=None, email=name_key(name))


def with_external_id(external_id: str) -> Q:
    return Q(profile__external_id=external_id)


def as_resources(users: Iterable[User]) -> list[resources.User]:
    return [_as_resource(user) for user in users]


def _as_resource(user: User) -> resources.User:
    profile = _profile_of(user)
    email = {"value": user.email, "type": "work", "primary": True}
    attributes = (
        profile.attributes if profile else {"userName": user.email, "emails": [email], "active": True}
    )
    resource = resources.User.model_validate(attributes)
    # An admin may have deactivated or reactivated them since the provider spoke.
    resource.active = None if resource.active is None else user.is_active
    resource.id = str(user.id)
    changed = max(
        filter(None, [user.created_at, user.deactivated_at, profile.updated_at if profile else None])
    )
    resource.meta = Meta(resource_type="User", created=user.created_at, last_modified=changed)
    return resource


def create(resource: resources.User) -> User:
    """Takes over the account that already has this address, if the provider does not manage it yet."""
    name = check_name(resource.user_name, "userName", required=True)
    if not (address := _address_of(resource)):
        raise NoAddress
    user = User.objects.filter(email=address, is_service=False).first() or rows().filter(named(name)).first()
    if user and _profile_of(user):
        raise UniquenessException(detail="Another user already has this userName or e-mail address.")
    resource.active = resource.active is not False
    return update(user or provisioning.add_person(address), resource)


def update(user: User, resource: resources.User) -> User:
    name = check_name(resource.user_name, "userName", required=True)
    external_id = check_name(resource.external_id, "externalId")
    if "\\u0000" in resource.model_dump_json(include=_KEPT).replace("\\\\", ""):
        raise InvalidValueException(detail="No attribute may hold a NUL.")
    if rows().filter(named(name)).exclude(id=user.id).exists():
        raise UniquenessException(detail="Another user already has this userName.")

    if resource.active is not None:
        provisioning.set_active(user, resource.active)
    address = _address_of(resource)
    if user.is_active:
        if not address:
            raise NoAddress
        try:
            provisioning.change_address(user, address)
        except Conflict as taken:
            raise UniquenessException(detail=taken.detail) from None
    elif address:
        # Providers often rename a leaver as they deactivate them, and a bad address must not stop that.
        with suppress(Conflict, Invalid), transaction.atomic():
            provisioning.change_address(user, address)

    attributes = resource.model_dump(
        scim_ctx=None, mode="json", by_alias=True, exclude_none=True, include=_KEPT
    )
    columns = {"name_key": name_key(name), "external_id": external_id, "attributes": attributes}
    Profile.objects.update_or_create(user=user, defaults=columns)
    return user


def delete(user: User) -> None:
    """The account stays, because receipts and decisions name it."""
    user.memberships.all().delete()
    provisioning.remove_person(user)
    Profile.objects.update_or_create(
        user=user, defaults={"name_key": None, "external_id": "", "attributes": {}}
    )


def _profile_of(user: User) -> Profile | None:
    profile = getattr(user, "profile", None)
    return profile if profile and profile.name_key else None


def _address_of(resource: resources.User) -> str | None:
    for address in resource.addresses:
        with suppress(Invalid):
            return clean_email(address)
    return None

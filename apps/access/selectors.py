from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from allauth.mfa.models import Authenticator
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.access.models import AccessChange, Grant, User
from apps.core.errors import NotFound
from apps.spaces.models import Space

CREDENTIAL_RESETS = ("password_reset", "second_factor_reset")
RESET_COOLING_OFF = timedelta(days=7)


def person(user_id: UUID) -> User:
    if user := User.objects.filter(id=user_id).first():
        return user
    raise NotFound("There is no such person.")


def grants_reaching(space: Space | None, roles: Iterable[str]) -> QuerySet[Grant]:
    """Active people's grants of these roles, on the organisation or on `space`."""
    reach = Q(content_type__model="organisation")
    if space:
        reach |= Q(content_type__model="space", object_pk=str(space.id))
    return Grant.objects.filter(reach, permission__codename__in=list(roles), user__is_active=True)


def holders(space: Space | None, roles: Iterable[str]) -> QuerySet[User]:
    return User.objects.filter(id__in=grants_reaching(space, roles).values("user_id")).order_by("email")


def organisation_admins() -> QuerySet[User]:
    return holders(None, ["admin"])


def recently_reset_by(actor_id: str) -> set[UUID]:
    """The people whose accounts this actor could have taken over."""
    since = timezone.now() - RESET_COOLING_OFF
    resets = AccessChange.objects.filter(kind__in=CREDENTIAL_RESETS, actor_id=actor_id, at__gt=since)
    return set(resets.values_list("user_id", flat=True))


def has_second_factor(user: User) -> bool:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP).exists()

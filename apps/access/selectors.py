from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.bindings import Binding, bindings_of
from apps.access.models import AccessChange, AccessRequest, Grant, Identity, Invitation, PersonalToken, User
from apps.core.db.paging import Page, paginate
from apps.core.errors import NotFound
from apps.spaces.models import Space


def person(user_id: UUID) -> User:
    if user := User.objects.filter(id=user_id).first():
        return user
    raise NotFound(_("There is no such person."))


def grants_reaching(space: Space | None, roles: Iterable[str]) -> QuerySet[Grant]:
    """Active people's grants of these roles, on the organisation or on `space`."""
    reach = Q(content_type__model="organisation")
    if space:
        reach |= Q(content_type__model="space", object_pk=str(space.id))
    return Grant.objects.filter(reach, permission__codename__in=list(roles), user__is_active=True)


def holders(space: Space | None, roles: Iterable[str]) -> QuerySet[User]:
    """Returns people only, and no service account."""
    holding = grants_reaching(space, roles).values("user_id")
    return User.objects.filter(id__in=holding, is_service=False).order_by("email")


def organisation_admins() -> QuerySet[User]:
    return holders(None, ["admin"])


def admins_who_can_sign_in() -> QuerySet[User]:
    """Leaves out an admin who was only invited, or whose only way in is a provider that is no longer used."""
    has_a_way_in = ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX)
    if settings.SSO:
        has_a_way_in |= Q(identity__issuer=settings.SSO.issuer)
    return organisation_admins().filter(has_a_way_in)


def second_factors(user: User) -> QuerySet[Authenticator]:
    """Their authenticator app and their passkeys. Recovery codes only stand in for those."""
    return Authenticator.objects.filter(user=user).exclude(type=Authenticator.Type.RECOVERY_CODES)


def has_second_factor(user: User) -> bool:
    return second_factors(user).exists()


def grants_of(user: User) -> QuerySet[Grant]:
    return Grant.objects.filter(user=user).select_related("permission").order_by("id")


def history_of(user: User, cursor: str | None = None, limit: int = 50) -> Page[AccessChange]:
    return paginate(user.access_changes.all(), ("-at", "-id"), cursor, limit)


def token_of(user: User, token_id: UUID) -> PersonalToken:
    if token := user.tokens.filter(id=token_id).first():
        return token
    raise NotFound(_("There is no such token."))


def live_tokens(user: User) -> QuerySet[PersonalToken]:
    live = user.tokens.filter(revoked_at=None, expires_at__gt=timezone.now())
    return live.select_related("space", "issued_by").order_by("-created_at")


@dataclass
class Standing:
    """A person's roles, and the ways in which they can sign in."""

    user: User
    bindings: list[Binding]
    identity: Identity | None = None
    # True if SCIM manages them, and single sign-on can let them in.
    provisioned: bool = False
    # When they set up the oldest of their second factors.
    second_factor_at: datetime | None = None
    app_added_at: datetime | None = None
    passkeys: list[Authenticator] = field(default_factory=list)
    recovery_codes_left: int = 0
    invitation_expires_at: datetime | None = None
    # The pending requests about them, oldest first.
    requests: list[AccessRequest] = field(default_factory=list)

    @property
    def status(self) -> str:
        if not self.user.is_active:
            return "deactivated"
        if self.identity or self.user.is_service or self.user.has_usable_password():
            return "active"
        if self.invitation_expires_at:
            return "invited"
        return "provisioned" if self.provisioned else "invitation_expired"


def standings_of(users: Sequence[User]) -> list[Standing]:
    bindings = bindings_of(users)
    found = {user.id: Standing(user, bindings[user.id]) for user in users}
    for identity in Identity.objects.filter(user__in=users):
        found[identity.user_id].identity = identity
    if settings.SSO and settings.SCIM_TOKENS:
        for user in User.objects.filter(id__in=found, profile__name_key__isnull=False):
            found[user.id].provisioned = True
    live = Invitation.objects.filter(user__in=users, expires_at__gt=timezone.now())
    for user_id, expires_at in live.values_list("user_id", "expires_at"):
        found[user_id].invitation_expires_at = expires_at
    pending = AccessRequest.objects.filter(subject__in=users, status=AccessRequest.Status.PENDING)
    for request in pending.select_related("author", "subject").order_by("created_at"):
        found[request.subject_id].requests.append(request)  # type: ignore[index]
    for authenticator in Authenticator.objects.filter(user__in=users).order_by("created_at"):
        standing = found[authenticator.user_id]
        if authenticator.type == Authenticator.Type.RECOVERY_CODES:
            standing.recovery_codes_left = len(authenticator.wrap().get_unused_codes())
            continue
        standing.second_factor_at = standing.second_factor_at or authenticator.created_at
        if authenticator.type == Authenticator.Type.TOTP:
            standing.app_added_at = authenticator.created_at
        else:
            standing.passkeys.append(authenticator)
    return list(found.values())


def standing_of(user: User) -> Standing:
    return standings_of([user])[0]

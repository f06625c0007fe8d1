"""Decides which person a single sign-on is for, and which roles their groups give them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import Model
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.bindings import bindings_of, placing
from apps.access.models import Grant, Identity, User
from apps.access.rules import Role
from apps.access.selectors import admins_who_can_sign_in
from apps.access.services import requests, rule, tying
from apps.access.services.history import record_change
from apps.access.services.people import (
    ask_first,
    clean_email,
    create_user,
    lock_person,
    note_roles,
    sign_out_everywhere,
)
from apps.audit.actors import Actor, system
from apps.core import wire
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.text import clean_reason
from apps.spaces.models import Organisation, Space

logger = logging.getLogger(__name__)

_FEWER_GROUPS = "Have it send only the groups that are assigned to this application."
PROVIDER = system("single sign-on")


@dataclass(frozen=True)
class Claims:
    subject: str
    email: str
    # None when the provider does not say.
    email_verified: bool | None
    # None when the provider left them out and only said where they could be fetched.
    groups: list[str] | None
    authenticated_at: float | None


class _Answer(msgspec.Struct):
    sub: wire.Name | None = None
    email: str | None = None
    email_verified: bool | str | None = None
    # Entra ID has no `email_verified`. This says that the owner of the address's domain is verified.
    xms_edov: bool | str | None = None
    auth_time: float | None = None
    # The claims that OpenID Connect calls distributed. Entra ID does that with over 200 groups.
    elsewhere: dict[str, Any] = msgspec.field(default={}, name="_claim_names")

    @property
    def verified(self) -> bool | None:
        said = self.xms_edov if self.email_verified is None else self.email_verified
        return None if said is None else str(said).lower() in ("true", "1")


def read_claims(id_token: dict[str, Any], userinfo: dict[str, Any]) -> Claims:
    token, info = wire.convert(id_token, _Answer, "id_token"), wire.convert(userinfo, _Answer, "userinfo")
    if not token.sub or info.sub != token.sub:
        raise Forbidden(_("The provider's ID token and its user information do not name the same person."))
    # The address and its `email_verified` flag must come from the same answer, the ID token or the user
    # information.
    answers = [answer for answer in (token, info) if answer.email]
    mail = max(answers, key=lambda answer: (bool(answer.verified), answer.verified is not None), default=info)
    name = settings.SSO.groups_claim
    groups = wire.convert(userinfo.get(name) or id_token.get(name) or [], list[str] | str, name)  # type: ignore[arg-type]
    left_out = not groups and name in token.elsewhere | info.elsewhere
    return Claims(
        subject=token.sub,
        email=mail.email or "",
        email_verified=mail.verified,
        groups=None if left_out else [groups] if isinstance(groups, str) else groups,
        authenticated_at=token.auth_time,
    )


def linked_person(claims: Claims) -> User | None:
    return User.objects.filter(identity__issuer=settings.SSO.issuer, identity__subject=claims.subject).first()


def admit(claims: Claims) -> User:
    """Finds or creates the person and updates their roles from their groups.

    Someone who is left with no role is refused, but the removal of their roles is still committed.
    """
    with transaction.atomic():
        lock("people")
        user = linked_person(claims) or _link(claims)
        if not user.is_active:
            raise Forbidden(_("This account is deactivated."))
        if claims.groups is None:
            logger.warning(
                "The provider left a person's groups out, so their roles were not updated. %s", _FEWER_GROUPS
            )
        else:
            follow_groups([user], claims.groups, actor=PROVIDER)
        if Grant.objects.filter(user=user).exists():
            Identity.objects.filter(user=user).update(last_login_at=timezone.now())
            # This may end their other sessions, so it comes before the new one is made.
            rule.keep_up()
            user.refresh_from_db()
            return user
    raise _no_role(claims)


@transaction.atomic
def unlink(user: User, *, reason: str, actor: Actor) -> None:
    """Removes the link to the provider's account, for when that account was deleted and made again.

    The next sign-in with the same verified address is linked in its place.
    """
    reason = clean_reason(reason)
    lock_person(user)
    if not Identity.objects.filter(user=user).exists():
        raise Conflict(_("This person does not use single sign-on."))
    if not ask_first(user, requests.Kind.SSO_UNLINK, reason=reason, actor=actor):
        unlink_now(user, reason=reason, actor=actor)
    rule.keep_up()


def unlink_now(user: User, *, reason: str, actor: Actor) -> None:
    Identity.objects.filter(user=user).delete()
    sign_out_everywhere(user, actor=actor)
    record_change(user, "sso_unlinked", actor=actor, reason=reason)


def _link(claims: Claims) -> User:
    config = settings.SSO
    try:
        email = clean_email(claims.email)
    except Invalid:
        raise Forbidden(_("The provider did not give an e-mail address for you.")) from None
    user = User.objects.filter(email=email).first()
    if not claims.email_verified and (user or claims.email_verified is False or not config.admits_unverified):
        raise Forbidden(_("The provider has not verified your e-mail address."))
    if user and Identity.objects.filter(user=user, issuer=config.issuer).exists():
        raise Forbidden(
            _("Another account at the provider already signs in with this address. Ask an admin.")
        )
    if user and user.is_service:
        raise Forbidden(_("A service account has only tokens, and never signs in."))
    if not user and not any(mapped_roles(claims.groups or ())):
        raise _no_role(claims)

    kind = "sso_linked" if user else "sso_person_created"
    user = user or create_user(email, actor=PROVIDER)
    Identity.objects.update_or_create(
        user=user, defaults={"issuer": config.issuer, "subject": claims.subject}
    )
    # They can now sign in, so the invitation link that their inviter saw is no longer needed.
    user.invitations.filter(is_reset=False).delete()
    record_change(user, kind, actor=PROVIDER, detail={"issuer": config.issuer})
    tying.follow_a_first_single_sign_on(user)
    return user


def follow_groups(
    users: Iterable[User], claimed: Sequence[str], *, left: Sequence[str] | None = None, actor: Actor
) -> None:
    """Updates the roles that come from groups. It never removes one that an admin gave, or the last admin.

    A person's groups are those that a sign-in `claimed`, and those that SCIM has put them in. SCIM may know
    only some groups, so it passes the names of the one that they `left`, and only its roles can be lost.
    """
    users = list(users)
    before, wanted = bindings_of(users), _grants_from_groups(users, claimed, actor)
    held = Grant.objects.filter(user__in=users).select_related("permission", "content_type").order_by("id")
    losable = {(role, str(target.pk)) for _group, role, target in mapped_roles(left or ())}
    lost = []
    for grant in held:
        placed = grant.permission.codename, grant.object_pk
        is_wanted = wanted.pop((grant.user_id, *placed), None)
        if grant.from_sso and not is_wanted and (left is None or placed in losable):
            lost.append(grant)
    Grant.objects.bulk_create(wanted.values())
    Grant.objects.filter(id__in=[grant.id for grant in lost if not _makes_an_admin(grant)]).delete()
    for grant in filter(_makes_an_admin, lost):
        if admins_who_can_sign_in().exclude(id=grant.user_id).exists():
            grant.delete()
    note_roles({user: before[user.id] for user in users}, "sso_roles_synced", actor=actor)
    rule.keep_up()


def _grants_from_groups(
    users: Sequence[User], claimed: Sequence[str], actor: Actor
) -> dict[tuple[UUID, str, str], Grant]:
    """Returns an unsaved grant for each person, role and place. It names the first group that gives it."""
    groups = [(user.id, name) for user in users for name in claimed]
    if settings.SCIM_TOKENS:
        pushed = User.objects.filter(id__in=[user.id for user in users], memberships__isnull=False)
        rows = pushed.values_list("id", "memberships__group__name", "memberships__group__external_id")
        groups += [(user_id, name) for user_id, *names in rows for name in names]
    places_of = cache(
        lambda name: [(role, placing(role, target)) for _group, role, target in mapped_roles([name])]
    )
    grants: dict[tuple[UUID, str, str], Grant] = {}
    for user_id, name in groups:
        for role, place in places_of(name):
            grant = Grant(user_id=user_id, granted_by=f"{actor.label} ({name[:256]})", from_sso=True, **place)
            grants.setdefault((user_id, role.value, grant.object_pk), grant)
    return grants


def _makes_an_admin(grant: Grant) -> bool:
    return (grant.permission.codename, grant.content_type.model) == (Role.ADMIN, "organisation")


def mapped_roles(groups: Iterable[str]) -> Iterator[tuple[str, Role, Model]]:
    """Yields each role that these groups map to. An entry for a space that does not exist is skipped."""
    for group in filter(None, groups):
        for entry in settings.SSO.roles.get(group, ()) if settings.SSO else ():
            role, _colon, slug = entry.partition(":")
            if target := Space.objects.filter(slug=slug).first() if slug else Organisation.objects.get():
                yield group, Role(role), target


def _no_role(claims: Claims) -> Forbidden:
    if claims.groups is None:
        return Forbidden(
            _(
                "The provider did not send your groups, because you have too many. Ask an admin to have it send only the groups that are assigned to this console."
            )
        )
    return Forbidden(_("None of your groups has a role in this console. Ask an admin for one."))

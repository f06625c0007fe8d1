from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from allauth.mfa.models import Authenticator
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access import lockouts
from apps.access.bindings import Binding, bindings_of, replace_grants
from apps.access.models import AccessChange, Invitation, User
from apps.access.selectors import admins_who_can_sign_in, organisation_admins
from apps.access.services.history import record_change
from apps.audit.actors import Actor
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.text import clean_reason


def clean_email(email: str) -> str:
    email = email.strip().lower()
    try:
        validate_email(email)
    except ValidationError:
        raise Invalid("email", _("not an e-mail address")) from None
    return email


def person_with_email(email: str) -> User:
    if user := User.objects.filter(email=clean_email(email)).first():
        return user
    raise NotFound(_("Nobody has that e-mail address."))


@transaction.atomic
def add_person(email: str, bindings: Sequence[Binding], *, actor: Actor) -> User:
    """Creates a person with no password. They choose one through an invitation link."""
    user = create_user(email, actor=actor)
    replace_grants(user, bindings, actor=actor)
    record_change(user, "invited", actor=actor, detail={"roles": msgspec.to_builtins(bindings)})
    return user


def create_user(email: str, *, actor: Actor) -> User:
    user = User(email=clean_email(email), invited_by=actor.label)
    lock("people")
    if User.objects.filter(email=user.email).exists():
        raise Conflict(_("Someone already has this e-mail address."))
    user.set_unusable_password()
    user.save()
    # The link that creates the first admin is only for an installation with nobody in it.
    Invitation.objects.filter(user=None).delete()
    return user


@transaction.atomic
def set_roles(
    user: User, bindings: Sequence[Binding], *, reason: str | None = None, actor: Actor
) -> list[Binding]:
    reason = clean_reason(reason) if reason else ""
    lock("people")
    before = bindings_of([user])[user.id]
    with _leaving_an_admin(user):
        replace_grants(user, bindings, actor=actor)
    return record_roles(user, "roles_changed", before, actor=actor, reason=reason)


def record_roles(
    user: User, kind: str, before: list[Binding], *, actor: Actor, reason: str = ""
) -> list[Binding]:
    """Records a change of roles, if there was one, and returns the person's roles as they are now."""
    after = bindings_of([user])[user.id]
    if after != before:
        _void_links_unless_admin(user)
        detail = msgspec.to_builtins({"before": before, "after": after})
        record_change(user, kind, actor=actor, reason=reason, detail=detail)
    return after


@transaction.atomic
def deactivate(user: User, *, reason: str, actor: Actor) -> User:
    """Ends the person's sessions, tokens and links. Reactivating them brings none of these back."""
    reason = clean_reason(reason)
    lock_person(user)
    if actor.id == str(user.id):
        raise Conflict(_("You cannot deactivate yourself. Ask another admin."))
    if not user.is_active:
        raise Conflict(_("This person is already deactivated."))
    with _leaving_an_admin(user):
        User.objects.filter(id=user.id).update(is_active=False, deactivated_at=timezone.now())
    user.invitations.all().delete()
    _void_links_unless_admin(user)
    _end_sessions(user)
    record_change(user, "deactivated", actor=actor, reason=reason, detail={"tokens": _revoke_tokens(user)})
    return user


@transaction.atomic
def reactivate(user: User, *, reason: str, actor: Actor) -> User:
    """Lets the person sign in again, with the roles, password and second factor that they had."""
    reason = clean_reason(reason)
    lock_person(user)
    if user.is_active:
        raise Conflict(_("This person is already active."))
    user.is_active, user.deactivated_at = True, None
    user.save(update_fields=["is_active", "deactivated_at"])
    record_change(user, "reactivated", actor=actor, reason=reason)
    return user


@transaction.atomic
def sign_out_everywhere(user: User, *, reason: str = "", actor: Actor) -> None:
    """Ends their sessions and revokes their tokens. They can sign in again."""
    reason = clean_reason(reason) if reason else ""
    lock_person(user)
    _end_sessions(user)
    record_change(user, "signed_out", actor=actor, reason=reason, detail={"tokens": _revoke_tokens(user)})


@transaction.atomic
def reset_second_factor(user: User, *, reason: str, actor: Actor) -> AccessChange:
    """Removes the person's second factor, so that they set up a new one at their next sign-in.

    Their sessions end too, because whoever holds an open session could otherwise set up the new one.
    """
    reason = clean_reason(reason)
    lock_person(user)
    Authenticator.objects.filter(user=user).delete()
    lockouts.forget_wrong_codes(user)
    _end_sessions(user)
    return record_change(user, "second_factor_reset", actor=actor, reason=reason)


def remember_language(user: User, language: str) -> None:
    if user.language != language:
        User.objects.filter(id=user.id).update(language=language)


def lock_person(user: User) -> None:
    """Keeps everyone's access from changing until the transaction ends, and reads `user` afresh."""
    lock("people")
    user.refresh_from_db()


def _is_admin(user: User) -> bool:
    return organisation_admins().filter(id=user.id).exists()


@contextmanager
def _leaving_an_admin(user: User) -> Iterator[None]:
    """Refuses a change that ends this person's time as an admin, unless another admin can sign in."""
    was_admin = _is_admin(user)
    yield
    if was_admin and not _is_admin(user) and not admins_who_can_sign_in().exists():
        raise Conflict(
            _(
                "The organisation would have no active admin left. Someone who was invited counts once they "
                "have accepted."
            )
        )


def _void_links_unless_admin(user: User) -> None:
    """Deletes the links that a former admin issued, since they could use one to sign in as someone else."""
    if not _is_admin(user):
        Invitation.objects.filter(issuer__id=str(user.id)).delete()


def _end_sessions(user: User) -> None:
    User.objects.filter(id=user.id).update(session_epoch=F("session_epoch") + 1)
    user.refresh_from_db()


def _revoke_tokens(user: User) -> int:
    now = timezone.now()
    return user.tokens.filter(revoked_at=None, expires_at__gt=now).update(revoked_at=now)

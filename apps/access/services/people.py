import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access import two_person
from apps.access.bindings import Binding, add_grants, bindings_of, check_bindings, replace_grants
from apps.access.models import AccessChange, AccessRequest, Invitation, User
from apps.access.selectors import admins_who_can_sign_in, organisation_admins
from apps.access.services import credentials, requests, rule, tying
from apps.access.services.history import record_change, record_changes
from apps.access.services.requests import Kind
from apps.audit.actors import Actor
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.text import clean_reason

SERVICE_DOMAIN = "service.invalid"
_SERVICE_NAME = re.compile(r"[a-z][a-z0-9-]{0,63}")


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
    return _give_first_roles(create_user(email, actor=actor), bindings, actor)


@transaction.atomic
def add_service_account(name: str, bindings: Sequence[Binding], *, actor: Actor) -> User:
    """Its address is in a domain that is reserved never to exist, so no provider or mailbox can claim it."""
    if not _SERVICE_NAME.fullmatch(name := name.strip().lower()):
        raise Invalid("name", _("use up to 64 letters, digits or hyphens, starting with a letter"))
    user = _save_new(User(email=f"{name}@{SERVICE_DOMAIN}", invited_by=actor.label, is_service=True))
    return _give_first_roles(user, bindings, actor)


def _give_first_roles(user: User, bindings: Sequence[Binding], actor: Actor) -> User:
    at_once, waiting = _split(user, [], bindings, actor)
    replace_grants(user, at_once, actor=actor)
    record_change(user, "invited", actor=actor, detail={"roles": msgspec.to_builtins(at_once)})
    if waiting:
        _ask_for(user, waiting, actor=actor)
    return user


def create_user(email: str, *, actor: Actor) -> User:
    return _save_new(User(email=clean_personal_email(email), invited_by=actor.label))


def clean_personal_email(email: str) -> str:
    if (email := clean_email(email)).endswith(f"@{SERVICE_DOMAIN}"):
        raise Invalid("email", _("this domain is for service accounts"))
    return email


def _save_new(user: User) -> User:
    lock("people")
    if User.objects.filter(email=user.email).exists():
        if user.is_service:
            raise Conflict(_("Another service account already has this name."))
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
    """Returns the roles in force. A guarded role that they lack waits in a request, and the rest apply now."""
    reason = clean_reason(reason) if reason else ""
    lock("people")
    before = bindings_of([user])[user.id]
    at_once, waiting = _split(user, before, bindings, actor)
    with _leaving_an_admin(user):
        replace_grants(user, at_once, actor=actor)
    if granter := requests.author_of(actor):
        tying.tie_to_granter(user, granter, [binding for binding in at_once if binding not in before])
    after = record_roles(user, "roles_changed", before, actor=actor, reason=reason)
    if waiting:
        _ask_for(user, waiting, reason, actor=actor)
    else:
        requests.supersede_all(subject=user, kind=Kind.ROLES, actor=actor)
    return after


def add_roles(
    user: User, bindings: Sequence[Binding], approved_by: str, *, reason: str, actor: Actor
) -> None:
    before = bindings_of([user])[user.id]
    add_grants(user, bindings, approved_by, actor=actor)
    record_roles(user, "roles_changed", before, actor=actor, reason=reason, approved_by=approved_by)


def _split(
    user: User, held: Sequence[Binding], wanted: Sequence[Binding], actor: Actor
) -> tuple[list[Binding], list[Binding]]:
    """Divides the wanted roles into those that apply at once and those that need a second person."""
    check_bindings(user, wanted)
    waiting = two_person.guarded_gains(held, wanted) if actor.kind == "person" else []
    return [binding for binding in wanted if binding not in waiting], waiting


def _ask_for(user: User, roles: Sequence[Binding], reason: str = "", *, actor: Actor) -> None:
    spaces = two_person.reached_by(roles, two_person.ruled_spaces())
    author = User.objects.get(id=actor.id)
    requests.open_request(
        Kind.ROLES, spaces, author=author, subject=user, roles=roles, reason=reason, actor=actor
    )
    rule.keep_up()


def ask_first(user: User, kind: Kind, *, reason: str = "", actor: Actor) -> AccessRequest | None:
    """Makes a request of an act on a guarded account, or returns None if it may be done at once."""
    if not ((spaces := two_person.spaces_guarding(user)) and (author := requests.author_of(actor))):
        return None
    return requests.open_request(kind, spaces, author=author, subject=user, reason=reason, actor=actor)


def record_roles(
    user: User, kind: str, before: list[Binding], *, actor: Actor, reason: str = "", **facts: str
) -> list[Binding]:
    """Records a change of roles, if there was one, and returns the person's roles as they are now."""
    after = note_roles({user: before}, kind, actor=actor, reason=reason, **facts)[user.id]
    if after != before:
        rule.keep_up()
    return after


def note_roles(
    before: Mapping[User, list[Binding]], kind: str, *, actor: Actor, reason: str = "", **facts: str
) -> dict[UUID, list[Binding]]:
    """Like `record_roles` for many people. The caller then calls `rule.keep_up`."""
    after = bindings_of(before)
    details = {
        user: msgspec.to_builtins({"before": held, "after": after[user.id], **facts})
        for user, held in before.items()
        if after[user.id] != held
    }
    _void_links_unless_admin(details)
    record_changes(details, kind, actor=actor, reason=reason)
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
    _void_links_unless_admin([user])
    credentials.end_sessions(user)
    detail = {"tokens": credentials.revoke_tokens(user)}
    record_change(user, "deactivated", actor=actor, reason=reason, detail=detail)
    requests.supersede_all(subject=user, actor=requests.RULE)
    rule.keep_up()
    return user


@transaction.atomic
def reactivate(user: User, *, reason: str, actor: Actor) -> User:
    """Lets the person sign in again, with the roles, password and second factor that they had."""
    reason = clean_reason(reason)
    lock_person(user)
    if user.is_active:
        raise Conflict(_("This person is already active."))
    if not ask_first(user, Kind.REACTIVATION, reason=reason, actor=actor):
        reactivate_now(user, reason=reason, actor=actor)
    rule.keep_up()
    return user


def reactivate_now(user: User, *, reason: str, actor: Actor) -> None:
    user.is_active, user.deactivated_at = True, None
    user.save(update_fields=["is_active", "deactivated_at"])
    record_change(user, "reactivated", actor=actor, reason=reason)


@transaction.atomic
def sign_out_everywhere(user: User, *, reason: str = "", actor: Actor) -> None:
    """Ends their sessions and revokes their tokens. They can sign in again."""
    reason = clean_reason(reason) if reason else ""
    lock_person(user)
    credentials.end_sessions(user)
    detail = {"tokens": credentials.revoke_tokens(user)}
    record_change(user, "signed_out", actor=actor, reason=reason, detail=detail)


@transaction.atomic
def reset_second_factor(user: User, *, reason: str, actor: Actor) -> AccessChange | AccessRequest:
    """Removes the person's second factor, so that they set up a new one at their next sign-in.

    Their sessions end too, because whoever holds an open session could otherwise set up the new one.
    """
    reason = clean_reason(reason)
    lock_person(user)
    refuse_service_account(user)
    request = ask_first(user, Kind.SECOND_FACTOR, reason=reason, actor=actor)
    outcome = request or reset_second_factor_now(user, reason=reason, actor=actor)
    rule.keep_up()
    return outcome


def refuse_service_account(user: User) -> None:
    if user.is_service:
        raise Conflict(_("A service account has only tokens, and never signs in."))


def reset_second_factor_now(user: User, *, reason: str, actor: Actor) -> AccessChange:
    credentials.remove_second_factor(user)
    credentials.end_sessions(user)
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


def _void_links_unless_admin(users: Collection[User]) -> None:
    """Deletes the links that a former admin issued, since they could use one to sign in as someone else."""
    if users:
        others = [str(user.id) for user in set(users) - set(organisation_admins())]
        Invitation.objects.filter(issuer__id__in=others).delete()

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access import lockouts
from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.models import AccessRequest, Identity, Invitation, User
from apps.access.rules import Role
from apps.access.services import credentials, requests, rule, tying
from apps.access.services.history import record_change
from apps.access.services.people import add_person, ask_first, lock_person, refuse_service_account
from apps.access.two_person import production_spaces
from apps.audit.actors import Actor, system
from apps.core.crypto.tokens import fingerprint, random_token
from apps.core.db.locks import lock
from apps.core.errors import Conflict, NotFound

LIFETIME = timedelta(days=7)


@dataclass(frozen=True)
class Link:
    token: str = field(repr=False)
    expires_at: datetime
    # The link works only once this is approved.
    request: AccessRequest | None = None

    @property
    def path(self) -> str:
        return f"/invitation/{self.token}"


@transaction.atomic
def invite(email: str, bindings: Sequence[Binding], *, actor: Actor) -> tuple[User, Link]:
    user = add_person(email, bindings, actor=actor)
    link = issue_link(user, issuer=actor, request=requests.pending(subject=user).first())
    _tie_to_issuer(user, actor)
    return user, link


@transaction.atomic
def invite_again(user: User, *, actor: Actor) -> Link:
    """Issues a new link, which also serves as a password reset. The old password works until it is used."""
    lock_person(user)
    if not user.is_active:
        raise Conflict(_("This person is deactivated."))
    refuse_service_account(user)
    request = ask_first(user, requests.Kind.LINK, actor=actor)
    link = issue_link(user, issuer=actor, is_reset=_has_had_a_way_in(user), request=request)
    if not request:
        _tie_to_issuer(user, actor)
        record_link(user.invitations.get(), actor=actor)
    rule.keep_up()
    return link


def record_link(invitation: Invitation, *, actor: Actor) -> None:
    assert invitation.user, "the link that creates the first admin is nobody's"
    kind = "password_reset" if invitation.is_reset else "invited_again"
    record_change(invitation.user, kind, actor=actor, detail={"link": "issued"})


def _has_had_a_way_in(user: User) -> bool:
    has_identity = Identity.objects.filter(user=user).exists()
    return bool(user.has_usable_password() or user.last_login or has_identity or user.tokens.exists())


def _tie_to_issuer(user: User, issuer: Actor) -> None:
    if holder := requests.author_of(issuer):
        tying.tie_to_whoever_acts_as(user, holder, list(production_spaces()))


@transaction.atomic
def first_admin_link() -> Link | None:
    """Returns a link that creates the first admin, or None if the installation already has a person."""
    lock("people")
    return None if User.objects.exists() else issue_link(None)


def issue_link(
    user: User | None,
    *,
    issuer: Actor | None = None,
    is_reset: bool = False,
    request: AccessRequest | None = None,
) -> Link:
    """Creates a link that sets the person's password, and makes their older links stop working."""
    link = Link(random_token(), timezone.now() + LIFETIME, request)
    Invitation.objects.filter(user=user).delete()
    Invitation.objects.create(
        fingerprint=fingerprint(link.token),
        user=user,
        expires_at=link.expires_at,
        issuer=issuer and asdict(issuer),
        is_reset=is_reset,
        request=request,
    )
    return link


def open_invitation(token: str) -> Invitation:
    live = Invitation.objects.filter(expires_at__gt=timezone.now()).exclude(user__is_active=False)
    if not (invitation := live.filter(fingerprint=fingerprint(token)).first()):
        raise NotFound(_("This link was already used, or has expired. Ask an admin for a new one."))
    if invitation.request and invitation.request.is_pending:
        raise Conflict(_("This link waits for a second person's approval. Keep it, and open it again then."))
    return invitation


@transaction.atomic
def accept(token: str, *, password: str, email: str = "") -> User:
    """Sets a password through a link. `email` is used only by the link that creates the first admin."""
    lock("people")
    invitation = open_invitation(token)
    user = invitation.user or add_person(email, [Binding(Role.ADMIN)], actor=system("first-admin link"))
    invitation.delete()
    noted = _who_saw(invitation)
    if user.has_usable_password() and (noted or tying.last_link_used(user)):
        # Whoever held the account until now could otherwise keep a token to it after handing it over.
        credentials.revoke_tokens(user)
    user.set_password(password)
    user.save(update_fields=["password"])
    lockouts.forget_wrong_passwords(user)
    if invitation.is_reset and invitation.issuer:
        # The issuer may have used the link themselves. So the 7 days in which the two count as one person
        # start again now.
        record_change(user, "password_reset", actor=Actor(**invitation.issuer), detail={"link": "used"})
    record_change(user, "invitation_accepted", actor=Person(user).actor, detail=noted)
    approved = user.requests.filter(status=requests.Status.APPLIED).order_by("decided_at")
    if noted and (request := approved.filter(author__pk=noted["shown_to"]).last()):
        requests.announce(request, "link_used", Person(user).actor)
    return user


def _who_saw(invitation: Invitation) -> dict[str, str]:
    """Notes the person who was shown the link, and whether its owner could have signed in without it."""
    issuer = invitation.issuer
    if not issuer or issuer["kind"] != "person":
        return {}
    return {"shown_to": issuer["id"], **({"single_sign_on": "offered"} if settings.SSO else {})}

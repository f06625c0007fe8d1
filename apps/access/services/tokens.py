from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import PersonalToken, User
from apps.access.services.history import record_change
from apps.access.services.requests import author_of
from apps.audit.actors import Actor
from apps.core.crypto.tokens import fingerprint, random_token
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.spaces.models import Space

PREFIX = "nia_pt_"
DEFAULT_DAYS = 30
MAX_DAYS = 365


@transaction.atomic
def issue_token(user: User, space: Space, *, days: int = DEFAULT_DAYS, label: str = "", actor: Actor) -> str:
    if not 1 <= days <= MAX_DAYS:
        raise Invalid("days", _("choose 1 to 365"))
    # A token issued during a deactivation would be missed by it, and work again after reactivation.
    lock("people")
    if not Person(user).roles_in(space):
        raise Forbidden(_("This person is deactivated, or has no role in that space."))
    if actor.kind == "person" and actor.id != str(user.id) and not user.is_service:
        raise Forbidden(_("Nobody issues a token for another person."))
    secret = PREFIX + random_token()
    token = PersonalToken.objects.create(
        fingerprint=fingerprint(secret),
        user=user,
        space=space,
        label=label,
        issued_by=author_of(actor) if user.is_service else None,
        expires_at=timezone.now() + timedelta(days=days),
    )
    record_change(user, "token_issued", actor=actor, detail={"token_id": str(token.id), "space": space.slug})
    return secret


@transaction.atomic
def revoke_token(token: PersonalToken, *, actor: Actor) -> None:
    token.revoked_at = timezone.now()
    if not PersonalToken.objects.filter(id=token.id, revoked_at=None).update(revoked_at=token.revoked_at):
        raise Conflict(_("This token is already revoked."))
    detail = {"token_id": str(token.id), "space": token.space.slug}
    record_change(token.user, "token_revoked", actor=actor, detail=detail)

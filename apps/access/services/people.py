from collections.abc import Sequence

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.utils.translation import gettext as _

from apps.access.bindings import Binding, bindings_of, replace_grants
from apps.access.models import User
from apps.access.selectors import organisation_admins
from apps.access.services.history import record_change
from apps.audit.actors import Actor
from apps.core.errors import Conflict, Invalid
from apps.core.locks import lock
from apps.core.text import clean_reason


def clean_email(email: str) -> str:
    email = email.strip().lower()
    try:
        validate_email(email)
    except ValidationError:
        raise Invalid("email", _("not an e-mail address")) from None
    return email


@transaction.atomic
def add_person(email: str, bindings: Sequence[Binding], *, actor: Actor) -> User:
    """They have no password until they use an invitation: nobody sets another's."""
    user = User(email=clean_email(email), invited_by=actor.label)
    lock("people")
    if User.objects.filter(email=user.email).exists():
        raise Conflict(_("Someone already has this e-mail address."))
    user.set_unusable_password()
    user.save()
    replace_grants(user, bindings, actor=actor)
    record_change(user, "invited", actor=actor, detail={"roles": msgspec.to_builtins(bindings)})
    return user


@transaction.atomic
def set_roles(
    user: User, bindings: Sequence[Binding], *, reason: str | None = None, actor: Actor
) -> list[Binding]:
    lock("people")
    before = bindings_of([user])[user.id]
    replace_grants(user, bindings, actor=actor)
    if not organisation_admins().exists():
        raise Conflict(_("The organisation would have no active admin left."))
    after = bindings_of([user])[user.id]
    detail = msgspec.to_builtins({"before": before, "after": after})
    record_change(
        user, "roles_changed", actor=actor, reason=clean_reason(reason) if reason else "", detail=detail
    )
    return after

"""Passkeys as a second factor. allauth runs the WebAuthn exchange."""

from contextlib import suppress
from ipaddress import ip_address

from allauth.mfa.models import Authenticator
from django.db import transaction
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.utils.translation import gettext as _

from apps.access.models import User
from apps.access.selectors import second_factors
from apps.access.services.history import record_change
from apps.audit.actors import Actor
from apps.core.db.locks import lock
from apps.core.errors import Conflict, NotFound


def work_at(request: HttpRequest) -> bool:
    """Browsers tie a passkey to a host name, never to an IP address, and need HTTPS except on localhost."""
    host = split_domain_port(request.get_host())[0]
    with suppress(ValueError):
        ip_address(host.strip("[]"))
        return False
    return request.is_secure() or host == "localhost" or host.endswith(".localhost")


def passkey_of(user: User, passkey_id: int) -> Authenticator:
    if passkey := Authenticator.objects.filter(user=user, type="webauthn", id=passkey_id).first():
        return passkey
    raise NotFound(_("There is no such passkey."))


@transaction.atomic
def remove_passkey(user: User, passkey_id: int, *, actor: Actor) -> None:
    """With no second factor left, the password alone would let someone in to set up theirs."""
    lock("people")
    passkey = passkey_of(user, passkey_id)
    if not second_factors(user).exclude(id=passkey.id).exists():
        raise Conflict(
            _("This is your only second factor. Add another passkey or an authenticator app first.")
        )
    passkey.delete()
    record_change(user, "passkey_removed", actor=actor, detail={"passkey_id": passkey_id})

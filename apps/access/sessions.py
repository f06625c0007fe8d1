"""Records in the session how and when its person last proved who they are."""

import time
from typing import Any

from allauth.account.authentication import get_authentication_records
from allauth.account.internal.flows.login import record_authentication
from django.core.signing import JSONSerializer
from django.http import HttpRequest

from apps.core.crypto.vault import ORGANISATION, vault_of

RECENT_SECONDS = 5 * 60
_BY_SSO = "came_by_sso"


class EncryptedSerializer(JSONSerializer):
    """Encrypts sessions, which can hold an authenticator's secret or a form that waits for a password check."""

    def dumps(self, obj: Any) -> bytes:
        return vault_of(ORGANISATION).encrypt(super().dumps(obj), "session")

    def loads(self, data: bytes) -> Any:
        return super().loads(vault_of(ORGANISATION).decrypt(data, "session"))


def record_proof(request: HttpRequest, method: str) -> None:
    record_authentication(request, request.user, method=method, reauthenticated=True)


def signed_in_recently(request: HttpRequest) -> bool:
    return any(
        record.get("reauthenticated") and time.time() - record["at"] < RECENT_SECONDS
        for record in get_authentication_records(request, request.user)
    )


def mark_as_sso(request: HttpRequest) -> None:
    request.session[_BY_SSO] = True


def came_by_sso(request: HttpRequest) -> bool:
    """Only a session that began with single sign-on leaves the second factor to the provider."""
    return _BY_SSO in request.session

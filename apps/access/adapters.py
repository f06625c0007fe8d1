from base64 import b64decode, b64encode
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.internal.flows.login import record_authentication
from allauth.mfa.adapter import DefaultMFAAdapter
from django.http import HttpRequest

from apps.core.vault import ORGANISATION, vault_of


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def login(self, request: HttpRequest, user: Any) -> None:
        super().login(request, user)
        # Someone who has only just signed in is not asked for their password again.
        record_authentication(request, user, method="password", reauthenticated=True)


class SecondFactorAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return b64encode(vault_of(ORGANISATION).encrypt(text.encode(), "second-factor")).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return vault_of(ORGANISATION).decrypt(b64decode(encrypted_text), "second-factor").decode()

    def can_delete_authenticator(self, authenticator: Any) -> bool:
        return False

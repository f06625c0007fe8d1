"""Adapters that fit django-allauth to this product's rules for signing in."""

import logging
import time
from base64 import b64decode, b64encode
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.internal.flows.reauthentication import resume_request
from allauth.core import context
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp, SocialLogin
from django.conf import settings
from django.contrib import auth, messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from apps.access import sessions
from apps.access.gate import Person
from apps.access.services import sso
from apps.access.services.history import record_change
from apps.core.crypto.vault import ORGANISATION, vault_of
from apps.core.errors import Forbidden, Unauthenticated

logger = logging.getLogger(__name__)

_OAUTH_ERRORS = (
    *("invalid_client", "invalid_grant", "invalid_request", "invalid_scope", "unauthorized_client"),
    *("unsupported_grant_type", "access_denied", "server_error", "temporarily_unavailable"),
)
PROVIDER_ID = "sso"
# allauth's `process` value when we send a signed-in person to the provider only to confirm who they are.
CONFIRM = "confirm"
_WELCOME = "account/messages/logged_in.txt"


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def login(self, request: HttpRequest, user: Any) -> None:
        super().login(request, user)
        # Someone who has only just signed in is not asked for their password again.
        sessions.record_proof(request, "password")

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if message_template != _WELCOME:
            super().add_message(request, level, message_template, *args, **kwargs)

    @transaction.atomic
    def set_password(self, user: Any, password: str) -> None:
        user.set_password(password)
        # Saving the whole row could undo a deactivation made since it was read.
        user.save(update_fields=["password"])
        user.invitations.all().delete()
        record_change(user, "password_changed", actor=Person(user).actor)

    def get_password_change_redirect_url(self, request: HttpRequest) -> str:
        return reverse("mfa_index")

    def is_reauthentication_required(self, **kwargs: Any) -> bool:
        return not sessions.signed_in_recently(context.request)

    def get_reauthentication_methods(self, user: Any) -> list[dict[str, Any]]:
        methods = super().get_reauthentication_methods(user)
        for method in methods:
            if method["id"] == "mfa_reauthenticate:webauthn":
                method["description"] = _("Use a passkey")
        if settings.SSO and sessions.came_by_sso(context.request):
            description = _("Use single sign-on")
            methods.insert(0, {"id": "sso", "description": description, "url": reverse("sso_confirm")})
        return methods


class SecondFactorAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return b64encode(vault_of(ORGANISATION).encrypt(text.encode(), "second-factor")).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return vault_of(ORGANISATION).decrypt(b64decode(encrypted_text), "second-factor").decode()

    def generate_authenticator_name(self, user: Any, type: str) -> str:
        return _("Passkey")

    def get_public_key_credential_rp_entity(self) -> dict[str, str]:
        return super().get_public_key_credential_rp_entity() | {"name": settings.MFA_TOTP_ISSUER}

    def validation_error(self, code: str, *args: Any) -> Exception:
        # allauth calls every passkey that it refuses an incorrect code.
        if code == "incorrect_code" and "credential" in context.request.POST:
            return ValidationError(_("That passkey was not accepted. Try again."), code)
        return super().validation_error(code, *args)

    def can_delete_authenticator(self, authenticator: Any) -> bool:
        return False


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    """Lets allauth run the OpenID Connect exchange, and leaves it to `services.sso` to decide who signed in."""

    def list_apps(
        self, request: HttpRequest, provider: str | None = None, client_id: str | None = None
    ) -> list[SocialApp]:
        if not (config := settings.SSO):
            return []
        options = {"server_url": config.issuer, "scope": config.scopes, "oauth_pkce_enabled": True}
        return [
            SocialApp(
                provider="openid_connect",
                provider_id=PROVIDER_ID,
                name=config.name,
                client_id=config.client_id,
                secret=config.client_secret,
                settings=options,
            )
        ]

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **kwargs: Any
    ) -> None:
        # Only the protocol's own error codes are logged, since the rest of an answer may quote a token.
        said = f"{exception} {request.GET.get('error', '')}"
        codes = [code for code in _OAUTH_ERRORS if code in said]
        cause = ", ".join(codes) or (type(exception).__name__ if exception else error)
        logger.warning("Single sign-on failed: %s.", cause)
        raise Unauthenticated(_("Single sign-on was cancelled, took too long or failed. Try again."))

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        answer = sociallogin.account.extra_data
        claims = sso.read_claims(answer.get("id_token", {}), answer.get("userinfo", {}))
        finish = _confirm if sociallogin.state.get("process") == CONFIRM else _sign_in
        raise ImmediateHttpResponse(
            finish(request, claims, sociallogin.get_redirect_url(request) or reverse("home"))
        )


def _sign_in(request: HttpRequest, claims: sso.Claims, next_url: str) -> HttpResponse:
    user = sso.admit(claims)
    lost_a_password = user.access_changes.filter(
        kind="left_to_sso", at__gt=user.last_login or user.created_at
    ).exists()
    auth.logout(request)
    auth.login(request, user, settings.AUTHENTICATION_BACKENDS[0])
    sessions.mark_as_sso(request)
    if lost_a_password:
        warning = _(
            "Your account had a password, set through a link that an admin saw. It is now removed, with its "
            "second factor and tokens. If you did not set it, tell a security reviewer."
        )
        messages.warning(request, warning)
    # A provider that remembers this browser asks for nothing, so only a recent sign-in there counts as proof.
    if claims.authenticated_at and _is_recent(claims.authenticated_at):
        sessions.record_proof(request, "sso")
    return redirect(next_url)


def _confirm(request: HttpRequest, claims: sso.Claims, next_url: str) -> HttpResponse:
    if sso.linked_person(claims) != request.user:
        raise Forbidden(_("The provider signed in someone other than you."))
    if claims.authenticated_at and not _is_recent(claims.authenticated_at):
        raise Forbidden(_("The provider did not ask you to sign in again. Sign out there, then retry."))
    sso.admit(claims)
    sessions.record_proof(request, "sso")
    request.GET = QueryDict(urlencode({"next": next_url}))
    return resume_request(request) or redirect("home")


def _is_recent(timestamp: float) -> bool:
    return time.time() - timestamp < sessions.RECENT_SECONDS

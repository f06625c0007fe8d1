"""Follows sign-ins and new projects, and puts what people do to their second factor in their history."""

from typing import Any

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.utils import timezone

from apps.access.gate import Person
from apps.access.models import User
from apps.access.services import rule
from apps.access.services.history import record_change
from apps.audit.uses import keep_earlier_use
from apps.spaces.services.projects import project_created


@receiver(user_logged_in)
def signed_in(user: User, **_: Any) -> None:
    """Runs before Django's own receiver replaces `last_login`, because this app is installed first."""
    keep_earlier_use(user.pk, user.last_login, timezone.now())
    if not user.last_login:
        rule.keep_up(arriving=user)


@receiver(project_created)
def new_project(**_: Any) -> None:
    """Two approvers of the whole organisation put a new project under the two-person rule from the start."""
    rule.keep_up()


@receiver(signals.authenticator_added)
def second_factor_added(user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        record_change(user, "second_factor_added", actor=Person(user).actor)
    elif authenticator.type == Authenticator.Type.WEBAUTHN:
        record_change(
            user, "passkey_added", actor=Person(user).actor, detail={"passkey_id": authenticator.id}
        )


@receiver(signals.authenticator_reset)
def recovery_codes_replaced(user: User, **_: Any) -> None:
    record_change(user, "recovery_codes_replaced", actor=Person(user).actor)


@receiver(signals.authenticator_used)
def recovery_code_used(user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.RECOVERY_CODES:
        record_change(user, "recovery_code_used", actor=Person(user).actor)

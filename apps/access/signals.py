"""Notes when people sign in, and puts what they do to their own second factor in their access history."""

from typing import Any

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.utils import timezone

from apps.access.gate import Person
from apps.access.models import User
from apps.access.services.history import record_change
from apps.audit.uses import keep_earlier_use


@receiver(user_logged_in)
def signed_in(user: User, **_: Any) -> None:
    """Runs before Django's own receiver replaces `last_login`, because this app is installed first."""
    keep_earlier_use(user.pk, user.last_login, timezone.now())


@receiver(signals.authenticator_added)
def second_factor_added(user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        record_change(user, "second_factor_added", actor=Person(user).actor)


@receiver(signals.authenticator_reset)
def recovery_codes_replaced(user: User, **_: Any) -> None:
    record_change(user, "recovery_codes_replaced", actor=Person(user).actor)


@receiver(signals.authenticator_used)
def recovery_code_used(user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.RECOVERY_CODES:
        record_change(user, "recovery_code_used", actor=Person(user).actor)

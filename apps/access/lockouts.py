"""Lifts an account's lockout when the credential that was being guessed is replaced.

allauth has no public way to clear one account's count and leave that of the IP address, so this uses the
names under which it counts. The tests of signing in fail if those names change.
"""

from allauth.core.internal import ratelimit
from django.http import HttpRequest

from apps.access.models import User


def forget_wrong_passwords(user: User) -> None:
    _forget(f"login:{user.email}")


def forget_wrong_codes(user: User) -> None:
    _forget(f"mfa-auth-user-{user.pk}")


def _forget(key: str) -> None:
    # The request is read only for the counts of an IP address, which stay.
    ratelimit.clear(HttpRequest(), app="allauth.account", action="login_failed", per="key", key=key)

"""Ends the ways into an account. The caller holds the lock on people, and records the change."""

from allauth.mfa.models import Authenticator
from django.db.models import F, Q
from django.utils import timezone

from apps.access import lockouts
from apps.access.models import PersonalToken, User


def end_sessions(user: User) -> None:
    User.objects.filter(id=user.id).update(session_epoch=F("session_epoch") + 1)
    user.refresh_from_db()


def revoke_tokens(user: User) -> int:
    """Revokes their own tokens, and those that they issued for service accounts and so may have kept."""
    now = timezone.now()
    theirs = PersonalToken.objects.filter(Q(user=user) | Q(issued_by=user))
    return theirs.filter(revoked_at=None, expires_at__gt=now).update(revoked_at=now)


def remove_second_factor(user: User) -> None:
    Authenticator.objects.filter(user=user).delete()
    lockouts.forget_wrong_codes(user)

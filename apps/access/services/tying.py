"""Makes and ends the ties between an account and whoever was shown its password link."""

from collections.abc import Iterable

from django.conf import settings
from django.utils import timezone

from apps.access.models import Identity, Tie, User
from apps.access.services import credentials
from apps.access.services.history import record_change
from apps.access.services.requests import RULE
from apps.access.two_person import production_spaces
from apps.spaces.models import Space


def tie(user: User, holder: User) -> None:
    if user != holder:
        Tie.objects.update_or_create(
            user=user, holder=holder, defaults={"cleared_in": [], "created_at": timezone.now()}
        )


def clear(tie: Tie, spaces: Iterable[Space]) -> None:
    """Ends the tie in these spaces. It stays in the others, whose reviewers have confirmed nothing."""
    tie.cleared_in = sorted({*tie.cleared_in, *(str(space.id) for space in spaces)})
    if production_spaces().exclude(id__in=tie.cleared_in).exists():
        tie.save(update_fields=["cleared_in"])
    else:
        tie.delete()


def leave_to_the_provider(user: User) -> bool:
    """Unties a person who uses single sign-on, by ending every other way into their account.

    Nobody could confirm such an account otherwise: its owner would sign in as usual, and never notice that
    someone else had a password to it. Returns False if they do not use single sign-on.
    """
    if not (settings.SSO and Identity.objects.filter(user=user, issuer=settings.SSO.issuer).exists()):
        return False
    user.ties.all().delete()
    user.invitations.all().delete()
    user.refresh_from_db()
    if user.has_usable_password():
        user.set_unusable_password()
        user.save(update_fields=["password"])
        credentials.remove_second_factor(user)
        credentials.end_sessions(user)
        record_change(user, "left_to_sso", actor=RULE, detail={"tokens": credentials.revoke_tokens(user)})
    return True

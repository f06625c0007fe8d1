"""Makes and ends the ties between an account and whoever was shown its password link."""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.utils import timezone

from apps.access.bindings import Binding
from apps.access.models import Identity, Tie, User
from apps.access.services import credentials
from apps.access.services.history import record_change
from apps.access.services.requests import RULE
from apps.access.two_person import production_spaces, reached_by
from apps.spaces.models import Space


def tie(user: User, holder: User) -> None:
    if user != holder:
        Tie.objects.update_or_create(
            user=user, holder=holder, defaults={"cleared_in": [], "created_at": timezone.now()}
        )


def tie_to_granter(user: User, granter: User, gains: Sequence[Binding]) -> None:
    """An account that came by single sign-on had no link, and yet may be the granter's own second account.

    So where it gains a guarded role before the rule, it is tied to them as if they had invited it.
    """
    everywhere = list(production_spaces())
    unruled = reached_by(gains, [space for space in everywhere if not space.two_person_since])
    if unruled and user != granter and uses_the_provider(user) and not user.has_usable_password():
        elsewhere = [str(space.id) for space in everywhere if space not in unruled]
        Tie.objects.get_or_create(user=user, holder=granter, defaults={"cleared_in": elsewhere})


def clear(tie: Tie, spaces: Iterable[Space]) -> None:
    """Ends the tie in these spaces. It stays in the others, whose reviewers have confirmed nothing."""
    tie.cleared_in = sorted({*tie.cleared_in, *(str(space.id) for space in spaces)})
    if production_spaces().exclude(id__in=tie.cleared_in).exists():
        tie.save(update_fields=["cleared_in"])
    else:
        tie.delete()


def uses_the_provider(user: User) -> bool:
    return bool(settings.SSO) and Identity.objects.filter(user=user, issuer=settings.SSO.issuer).exists()


def leave_to_the_provider(user: User) -> None:
    """Ends every other way into an account that uses single sign-on. Call it before ending such a tie.

    Asking its owner would prove nothing: they sign in as usual, and never notice that someone has a password.
    """
    if not uses_the_provider(user):
        return
    user.invitations.all().delete()
    user.refresh_from_db()
    if user.has_usable_password():
        user.set_unusable_password()
        user.save(update_fields=["password"])
        credentials.remove_second_factor(user)
        credentials.end_sessions(user)
        record_change(user, "left_to_sso", actor=RULE, detail={"tokens": credentials.revoke_tokens(user)})

"""Makes and ends the ties between an account and whoever was shown its password link."""

from collections.abc import Iterable, Sequence
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from apps.access.bindings import Binding
from apps.access.models import Identity, Tie, User
from apps.access.services import credentials
from apps.access.services.history import record_change
from apps.access.services.requests import RULE
from apps.access.ties import Ties
from apps.access.two_person import production_spaces, reached_by
from apps.spaces.models import Space


def tie(user: User, holder_id: UUID, spaces: Iterable[Space]) -> None:
    """Ties the account to a holder in these spaces, as well as wherever that tie already holds."""
    if user.id == holder_id:
        return
    earlier = user.ties.filter(holder_id=holder_id).first()
    cleared_in = set(earlier.cleared_in if earlier else (str(space.id) for space in production_spaces()))
    cleared_in -= {str(space.id) for space in spaces}
    defaults = {"cleared_in": sorted(cleared_in), "created_at": timezone.now()}
    Tie.objects.update_or_create(user=user, holder_id=holder_id, defaults=defaults)


def tie_to_whoever_acts_as(user: User, acting: User, spaces: Sequence[Space]) -> None:
    """Whoever could be holding `acting` now keeps what they saw, even after they have lost that account."""
    ties = Ties()
    hands = {space: ties.hands_on([acting.id], space) for space in spaces}
    for holder_id in {acting.id}.union(*hands.values()):
        tie(user, holder_id, [space for space in spaces if holder_id in hands[space]])


def tie_to_granter(user: User, granter: User, gains: Sequence[Binding]) -> None:
    """An account that comes by single sign-on had no link, and yet may be the granter's own second account.

    So where it gains a guarded role before the rule, it is tied to them as if they had invited it.
    """
    unruled = reached_by(gains, list(production_spaces().filter(two_person_since=None)))
    if unruled and settings.SSO and not (user.is_service or user.has_usable_password()):
        tie_to_whoever_acts_as(user, granter, unruled)


def clear(tie: Tie, spaces: Iterable[Space]) -> None:
    """Ends the tie in these spaces. It stays in the others, whose reviewers have confirmed nothing."""
    tie.cleared_in = sorted({*tie.cleared_in, *(str(space.id) for space in spaces)})
    if production_spaces().exclude(id__in=tie.cleared_in).exists():
        tie.save(update_fields=["cleared_in"])
    else:
        tie.delete()


def uses_the_provider(user: User) -> bool:
    return bool(settings.SSO) and Identity.objects.filter(user=user, issuer=settings.SSO.issuer).exists()


def last_link_used(user: User) -> dict[str, str]:
    """Returns what `invitations.accept` noted about the link that last set their password."""
    accepted = user.access_changes.filter(kind="invitation_accepted").order_by("at").last()
    return accepted.detail if accepted else {}


def follow_a_first_single_sign_on(user: User) -> None:
    """If their tie ended before they first came this way, the password that it was about goes now.

    They never needed their link, and so would not notice that its issuer had used it.
    """
    link = last_link_used(user)
    if link.get("single_sign_on"):
        unconfirmed = user.ties.filter(holder__pk=link["shown_to"]).first()
        if not unconfirmed or unconfirmed.cleared_in:
            leave_to_the_provider(user)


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

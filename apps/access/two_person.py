"""Says where the two-person rule holds, which changes of access it covers, and who may decide a request."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from uuid import UUID

import msgspec
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from apps.access.bindings import Binding, bindings_of
from apps.access.models import AccessRequest, Consent, PersonalToken, User
from apps.access.rules import APPROVING_ROLES, GUARDED_ROLES, Role
from apps.access.selectors import holders
from apps.access.ties import Ties
from apps.spaces.models import Space
from apps.spaces.selectors import all_spaces


class Override(msgspec.Struct):
    """A request that took effect although no second person approved it."""

    request_id: UUID
    email: str
    applied_by: str
    applied_at: datetime
    receipt_id: UUID


def production_spaces() -> QuerySet[Space]:
    return all_spaces().filter(environment=Space.Environment.PRODUCTION)


def ruled_spaces() -> list[Space]:
    return list(production_spaces().exclude(two_person_since=None))


def reached_by(bindings: Iterable[Binding], spaces: Sequence[Space]) -> list[Space]:
    """Returns those of `spaces` in which one of the bindings gives a guarded role."""
    places = {binding.space_id for binding in bindings if binding.role in GUARDED_ROLES}
    return [space for space in spaces if places & {None, space.id}]


def spaces_guarding(user: User) -> list[Space]:
    """Returns the spaces under the rule in which the person holds a guarded role, even while deactivated."""
    ruled = ruled_spaces()
    return reached_by(bindings_of([user])[user.id], ruled) if ruled else []


def guarded_gains(held: Sequence[Binding], wanted: Sequence[Binding]) -> list[Binding]:
    """Returns the wanted roles that need a second person. One that only narrows a held role does not."""
    ruled = ruled_spaces()

    def is_covered(binding: Binding) -> bool:
        return any(
            other.role in (binding.role, Role.ADMIN) and other.space_id in (binding.space_id, None)
            for other in held
        )

    return [binding for binding in wanted if reached_by([binding], ruled) and not is_covered(binding)]


def present_approvers(space: Space, arriving: User | None = None) -> QuerySet[User]:
    """Returns those who can approve in the space, and have signed in or used a token."""
    used = PersonalToken.objects.exclude(last_used_at=None, use_noted_since=None).values("user_id")
    has_been_here = Q(last_login__isnull=False) | Q(identity__last_login_at__isnull=False) | Q(id__in=used)
    return holders(space, APPROVING_ROLES).filter(has_been_here | Q(id=arriving and arriving.id))


def why_barred(user: User, request: AccessRequest, space: Space, ties: Ties) -> str | None:
    """Says why someone who can approve in the space may not decide this request there."""
    if user.id == request.author_id:
        return _("Nobody decides their own request. It needs a second person.")
    if request.subject_id in ties.hands_on([user.id], space):
        return _("Nobody decides a request about themselves.")
    if ties.join(user.id, request.author_ids, space):
        return _("Your account and the author's could be held by one person, so someone else must decide.")
    return None


def deciders(request: AccessRequest, space: Space, ties: Ties) -> list[User]:
    return [user for user in present_approvers(space) if not why_barred(user, request, space, ties)]


def overrides_behind(user_ids: Iterable[UUID], space: Space) -> list[Override]:
    """Returns the overrides that these people's access rests on, and that of those who approved it."""
    applied = Consent.objects.filter(space=space, request__status=AccessRequest.Status.APPLIED)
    found, seen, fresh = [], set(), set(user_ids)
    while fresh:
        seen |= fresh
        consents = list(applied.filter(request__subject__in=fresh).select_related("request__subject"))
        found += [override for consent in consents if (override := _override_of(consent))]
        fresh = {consent.given_by_id for consent in consents if consent.given_by_id} - seen
    return sorted(found, key=lambda override: override.applied_at)


def _override_of(consent: Consent) -> Override | None:
    request = consent.request
    if consent.given_by_id or not (request.subject and request.decided_at and consent.receipt_id):
        return None
    return Override(
        request.id, request.subject.email, request.applied_by, request.decided_at, consent.receipt_id
    )

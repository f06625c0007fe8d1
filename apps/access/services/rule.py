"""Brings the two-person rule into force, and keeps open requests in step with people's access."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import combinations

from django.db import transaction
from django.utils import timezone

from apps.access import two_person
from apps.access.bindings import bindings_in, bindings_of
from apps.access.models import AccessRequest, Grant, Identity, Tie, User
from apps.access.rules import GUARDED_ROLES, Role
from apps.access.selectors import holders
from apps.access.services import requests, tying
from apps.access.services.requests import RULE, Kind, Status
from apps.access.ties import Ties
from apps.audit.services import write_receipt
from apps.core.db.locks import lock
from apps.spaces.models import Key, Space
from apps.spaces.services.sources import recall_fields_of

WAIT_WITHOUT_A_DECIDER = timedelta(hours=72)


@transaction.atomic
def keep_up(arriving: User | None = None) -> None:
    """Call it after any change of access. `arriving` is someone whose sign-in is not yet on their row."""
    lock("people")
    for space in two_person.production_spaces().filter(two_person_since=None):
        _start_if_due(space, arriving)
    if ruled := two_person.ruled_spaces():
        _ask_about_ties(ruled)
    ties = Ties()
    for request in requests.pending().select_related("subject", "source__space"):
        if _is_moot(request, ruled):
            requests.close(request, Status.WITHDRAWN, actor=RULE)
        else:
            _ask_in_new_spaces(request, ruled)
            _set_clock(request, ties)


def _start_if_due(space: Space, arriving: User | None) -> None:
    present = list(two_person.present_approvers(space, arriving).order_by("created_at"))
    if len(present) < 2:
        return
    ties = Ties()
    apart = (pair for pair in combinations(present, 2) if not ties.join(pair[0].id, [pair[1].id], space))
    if not (founders := next(apart, ())):
        founders = present[0], present[1]
        _take_as_two_people(founders, space, ties)
    Space.objects.filter(id=space.id).update(two_person_since=timezone.now())
    detail = {"email": ", ".join(founder.email for founder in founders)}
    write_receipt(space.id, "two_person_rule.started", actor=RULE, target=f"space:{space.id}", detail=detail)


def _take_as_two_people(founders: Sequence[User], space: Space, ties: Ties) -> None:
    """Nobody exists yet who could confirm that the first two approvers are two people, so we assume it.

    We assume nothing else. A third account that invited one of them may be that same person's, and is tied to
    them in turn.
    """
    for founder in founders:
        if not (live := [tie for tie in founder.ties.all() if tie.holds_in(space)]):
            continue
        tying.leave_to_the_provider(founder)
        outsiders = ties.hands_on([founder.id], space) - {one.id for one in founders}
        for outsider in User.objects.filter(id__in=outsiders):
            tying.tie(outsider, founder.id, two_person.production_spaces())
        for tie in live:
            founder.invitations.filter(issuer__id=str(tie.holder_id)).delete()
            tying.clear(tie, [space])


def _ask_about_ties(ruled: Sequence[Space]) -> None:
    """Asks for a second person to confirm each guarded account that someone else could be holding."""
    guarded = Grant.objects.filter(permission__codename__in=GUARDED_ROLES, user__is_active=True)
    found = list(Tie.objects.filter(user__in=guarded.values("user_id")).select_related("user", "holder"))
    bindings = bindings_of(tie.user for tie in found)
    for tie in found:
        spaces = [one for one in two_person.reached_by(bindings[tie.user_id], ruled) if tie.holds_in(one)]
        if not spaces or _was_turned_down(tie):
            continue
        if tying.uses_the_provider(tie.user) and not guarded.filter(user=tie.user, from_sso=False).exists():
            # The provider vouches for them, since it gave them every guarded role that they hold.
            tying.leave_to_the_provider(tie.user)
            tie.delete()
            continue
        request = requests.open_request(
            Kind.CONFIRMATION, spaces, author=tie.holder, subject=tie.user, actor=RULE
        )
        links = tie.user.invitations.filter(issuer__id=str(tie.holder_id))
        links.exclude(request__status=Status.PENDING).update(request=request)


def _was_turned_down(tie: Tie) -> bool:
    asked = tie.user.requests.filter(
        kind=Kind.CONFIRMATION, author=tie.holder, created_at__gte=tie.created_at
    )
    closed = asked.filter(status__in=[Status.REJECTED, Status.WITHDRAWN])
    return closed.exclude(status=Status.WITHDRAWN, decided_by=None).exists()


def _is_moot(request: AccessRequest, ruled: Sequence[Space]) -> bool:
    """A request ends with its author's right to make it, or when there is nothing left to apply."""
    if source := request.source:
        # An approver must not be shown the consequences for one source, and approve them for another.
        has_changed = source.revoked_at or recall_fields_of(source) != request.source_before
        return bool(has_changed) or not _author_is_admin(request, source.space)
    if not (subject := request.subject):
        key = Key.objects.select_related("source__space").get(id=str(request.key_id))
        return key.status != "pending" or not _author_is_admin(request, key.source.space)
    if request.kind == Kind.CONFIRMATION:
        return not (subject.is_active and _spaces_of(request, ruled))
    if not _author_is_admin(request, None):
        return True
    match request.kind:
        case Kind.LINK:
            return not request.links.exists()
        case Kind.REACTIVATION:
            return subject.is_active
        case Kind.SSO_UNLINK:
            return not Identity.objects.filter(user=subject).exists()
    return False


def _author_is_admin(request: AccessRequest, space: Space | None) -> bool:
    return holders(space, [Role.ADMIN]).filter(id=request.author_id).exists()


def _spaces_of(request: AccessRequest, ruled: Sequence[Space]) -> list[Space]:
    if not (subject := request.subject):
        return []
    if request.kind == Kind.ROLES:
        return two_person.reached_by(bindings_in(request.roles), ruled)
    spaces = two_person.reached_by(bindings_of([subject])[subject.id], ruled)
    if request.kind != Kind.CONFIRMATION:
        return spaces
    tie = subject.ties.filter(holder_id=request.author_id).first()
    return [space for space in spaces if tie and tie.holds_in(space)]


def _ask_in_new_spaces(request: AccessRequest, ruled: Sequence[Space]) -> None:
    """A space may come under the rule, or the person may gain a role in one, while the request waits."""
    asked = set(request.consents.values_list("space_id", flat=True))
    requests.ask_in(request, [space for space in _spaces_of(request, ruled) if space.id not in asked])


def _set_clock(request: AccessRequest, ties: Ties) -> None:
    """The 72 hours run only while nobody can decide, so removing a reviewer never brings them forward."""
    if request.kind == Kind.WIDER_RECALL:
        # Nobody is locked out while it waits, so like a diff of the policy it never applies by itself.
        return
    waiting = request.consents.filter(given_by=None).select_related("space")
    runs = not (request.objected_at or any(two_person.deciders(request, one.space, ties) for one in waiting))
    if runs == bool(request.applies_at):
        return
    request.applies_at = timezone.now() + WAIT_WITHOUT_A_DECIDER if runs else None
    request.save(update_fields=["applies_at"])
    if request.applies_at:
        detail = {"applies_at": request.applies_at.isoformat()}
        requests.record(request, "request.counting_down", actor=RULE, detail=detail)
        requests.announce(request, "counting_down", RULE)

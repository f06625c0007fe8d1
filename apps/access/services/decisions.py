"""Decides requests, and applies them once every space that they concern has agreed."""

import msgspec
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access import two_person
from apps.access.bindings import bindings_in
from apps.access.gate import Person
from apps.access.models import AccessRequest, Consent, User
from apps.access.rules import APPROVING_ROLES
from apps.access.services import invitations, people, requests, rule, sso, tying
from apps.access.services.requests import RULE, Kind, Status
from apps.access.ties import Ties
from apps.audit.actors import Actor
from apps.core.errors import Conflict, Forbidden
from apps.core.text import clean_reason
from apps.spaces.models import Key
from apps.spaces.services.sources import edit_source

AppliedBy = AccessRequest.AppliedBy


def decidable_by(person: Person, request: AccessRequest, ties: Ties) -> list[Consent]:
    """Returns the spaces' consents that still wait, and that this person may give."""
    return [
        consent
        for consent in _as_approver(person, request)
        if not consent.given_by_id and not two_person.why_barred(person.user, request, consent.space, ties)
    ]


def why_not_decider(person: Person, request: AccessRequest, ties: Ties) -> str | None:
    if decidable_by(person, request, ties):
        return None
    if not (consents := _as_approver(person, request)):
        return _("Only someone with the security role in the space can decide this.")
    reasons = (two_person.why_barred(person.user, request, consent.space, ties) for consent in consents)
    return next(filter(None, reasons), _("It is approved in your spaces, and waits for another space."))


def may_reject(person: Person, request: AccessRequest, ties: Ties) -> bool:
    """Any one space can turn a request down, even after it has agreed."""
    return any(
        not two_person.why_barred(person.user, request, consent.space, ties)
        for consent in _as_approver(person, request)
    )


@transaction.atomic
def approve(request: AccessRequest, *, approver: Person) -> AccessRequest:
    request, ties = _lock_pending(request), Ties()
    approver = Person(approver.user)  # Their roles are read again, now that nobody can change them.
    if refusal := why_not_decider(approver, request, ties):
        raise Forbidden(refusal)
    consents = decidable_by(approver, request, ties)
    for consent in consents:
        behind = two_person.overrides_behind([approver.user.id, request.author_id], consent.space)
        consent.given_by, consent.given_at = approver.user, timezone.now()
        consent.overrides = msgspec.to_builtins(behind)
        consent.save()
    if request.consents.filter(given_by=None).exists():
        detail = {"spaces": ",".join(consent.space.slug for consent in consents)}
        requests.record(request, "request.approved_in_part", actor=approver.actor, detail=detail)
    else:
        _apply(request, AppliedBy.APPROVAL, approver.actor)
    return _kept_up(request)


@transaction.atomic
def reject(request: AccessRequest, *, reason: str | None = None, reviewer: Person) -> AccessRequest:
    request, ties = _lock_pending(request), Ties()
    if not may_reject(reviewer, request, ties):
        raise Forbidden(why_not_decider(reviewer, request, ties))
    requests.close(request, Status.REJECTED, reason=_optional(reason), actor=reviewer.actor)
    return request


@transaction.atomic
def withdraw(request: AccessRequest, *, reason: str | None = None, author: Person) -> AccessRequest:
    if request.author_id != author.user.id:
        raise Forbidden(_("Only its author can withdraw a request. Others reject it."))
    request = _lock_pending(request)
    requests.close(request, Status.WITHDRAWN, reason=_optional(reason), actor=author.actor)
    return request


@transaction.atomic
def object_to(request: AccessRequest, *, subject: Person) -> AccessRequest:
    """Stops a request from ever applying by itself.

    Of two approvers, one could otherwise only watch while the other's reset of their account came due.
    """
    if request.subject_id != subject.user.id:
        raise Forbidden(_("Only the person whom a request is about can object to it."))
    request = _lock_pending(request)
    if request.objected_at:
        raise Conflict(_("You have already objected to this request."))
    request.objected_at, request.applies_at = timezone.now(), None
    request.save(update_fields=["objected_at", "applies_at"])
    requests.record(request, "request.objected", actor=subject.actor)
    requests.announce(request, "objected", subject.actor)
    return request


@transaction.atomic
def decide_as_operator(request: AccessRequest, status: Status, *, reason: str, actor: Actor) -> AccessRequest:
    request, reason = _lock_pending(request), clean_reason(reason)
    if status == Status.APPLIED:
        _apply(request, AppliedBy.OPERATOR, actor, reason)
    else:
        requests.close(request, status, reason=reason, actor=actor)
    return _kept_up(request)


@transaction.atomic
def apply_due() -> None:
    """Applies the requests that nobody could decide for 72 hours. Each may give the next one a decider."""
    rule.keep_up()
    while request := requests.pending(applies_at__lte=timezone.now()).first():
        _apply(request, AppliedBy.TIME, RULE)
        rule.keep_up()


def _as_approver(person: Person, request: AccessRequest) -> list[Consent]:
    return [one for one in request.consents.all() if person.roles_in(one.space) & APPROVING_ROLES]


def _optional(reason: str | None) -> str:
    return clean_reason(reason) if reason else ""


def _lock_pending(request: AccessRequest) -> AccessRequest:
    request = _kept_up(request)
    if not request.is_pending:
        raise Conflict(_("This request was already decided, or has lapsed."))
    return request


def _kept_up(request: AccessRequest) -> AccessRequest:
    rule.keep_up()
    return AccessRequest.objects.get(id=request.id)


def _apply(request: AccessRequest, how: AppliedBy, actor: Actor, reason: str = "") -> None:
    request.applied_by = how.value
    consents = list(request.consents.select_related("space", "given_by"))
    behind = sorted({override["receipt_id"] for consent in consents for override in consent.overrides})
    detail = {"applied_by": how.value, "override_receipts": ",".join(behind) or None}
    requests.close(request, Status.APPLIED, reason=reason, actor=actor, detail=detail)
    # The act stays its author's, which is what ties a reset account to them for 7 days.
    author = Person(request.author).actor
    if request.source:
        edit_source(request.source, request.source_after, actor=author)
        return
    if not (user := request.subject):
        Key.objects.filter(id=request.key_id).update(awaits_approval=False)
        return

    if request.kind == Kind.LINK:
        tying.tie(user, request.author_id, two_person.production_spaces())
    if request.kind in (Kind.ROLES, Kind.LINK, Kind.CONFIRMATION):
        _confirm(user, request, consents)
    request.links.update(expires_at=timezone.now() + invitations.LIFETIME)
    match request.kind:
        case Kind.ROLES:
            approvers = sorted({one.given_by.email if one.given_by else actor.label for one in consents})
            roles = bindings_in(request.roles)
            people.add_roles(user, roles, ", ".join(approvers), reason=request.reason, actor=author)
        case Kind.LINK:
            invitations.record_link(request.links.get(), actor=author)
        case Kind.SECOND_FACTOR:
            people.reset_second_factor_now(user, reason=request.reason, actor=author)
        case Kind.REACTIVATION:
            people.reactivate_now(user, reason=request.reason, actor=author)
        case Kind.SSO_UNLINK:
            sso.unlink_now(user, reason=request.reason, actor=author)


def _confirm(user: User, request: AccessRequest, consents: list[Consent]) -> None:
    """Approving says that the account is its owner's alone. Nobody can say so of their own tie to it."""
    found, ties = user.ties.all(), Ties()
    if request.kind != Kind.ROLES:
        found = found.filter(holder=request.author)
    for tie in found:
        spaces = [
            consent.space
            for consent in consents
            if tie.holds_in(consent.space)
            and not (consent.given_by_id and ties.join(consent.given_by_id, [tie.holder_id], consent.space))
        ]
        if not spaces:
            continue
        if request.kind != Kind.LINK:
            tying.leave_to_the_provider(user)
        # A link that the approver was not asked about must not come to open a guarded account.
        links = user.invitations.filter(issuer__id=str(tie.holder_id)).exclude(request=request)
        links.exclude(is_reset=False, issuer__id=str(request.author_id)).delete()
        tying.clear(tie, spaces)

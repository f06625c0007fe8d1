"""What support asks of security. Doing it closes the referral. `readings` grants leave to read."""

from collections.abc import Collection
from uuid import UUID

from django.db import transaction
from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.rules import Action
from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.complaints import mail
from apps.complaints.models import Referral
from apps.complaints.summaries import summarise
from apps.core.db.locks import lock_content
from apps.core.errors import Conflict, NotFound
from apps.core.text import clean_reason
from apps.spaces.models import Space
from apps.turns.storage.keeping import clean_ticket, ticket_note

_ERASED = Q(conversation__erased_at__gte=F("created_at"))
_MET = Q(kind=Referral.Kind.HOLD, conversation__held=True) | (Q(kind=Referral.Kind.ERASURE) & _ERASED)


@transaction.atomic
def refer(space: Space, key: UUID, kind: str, *, reason: str, ticket: str = "", actor: Actor) -> Referral:
    reason, ticket = clean_reason(reason), clean_ticket(ticket)
    lock_content(space.id, shared=True)
    summary = summarise(space, [key]).get(key)
    if not summary:
        raise NotFound(_("This conversation has expired, or was never recorded."))
    if kind == Referral.Kind.HOLD and summary.held:
        raise Conflict(_("This conversation is already under a legal hold."))
    if kind == Referral.Kind.READING and not summary.messages:
        raise Conflict(_("This conversation has no messages to read."))
    referral, created = space.referrals.get_or_create(
        conversation_id=summary.key,
        kind=kind,
        reader_id=actor.id if kind == Referral.Kind.READING else "",
        status=Referral.Status.WAITING,
        defaults={"reason": reason, "ticket": ticket, "referred_by": actor.label},
    )
    if not created:
        raise Conflict(_("The same referral is already waiting for security."))
    mail.tell_security(referral)
    record(referral, "referral.made", actor, ticket_note(ticket, reason))
    return referral


@transaction.atomic
def decline(referral: Referral, *, reason: str, actor: Actor) -> None:
    reason = clean_reason(reason)
    if not Referral.objects.filter(id=referral.id, status=Referral.Status.WAITING).update(
        status=Referral.Status.DECLINED, closed_at=timezone.now(), declined_by=actor.label, answer=reason
    ):
        raise Conflict(_("This referral was already answered."))
    mail.tell_referrer(referral)
    record(referral, "referral.declined", actor, reason)


def settle() -> None:
    """Closes the referrals whose hold or erasure has happened. An erasure that finishes deletes them."""
    met = Referral.objects.filter(_MET, status=Referral.Status.WAITING)
    if met.exists():
        met.update(status=Referral.Status.DONE, closed_at=timezone.now())


def answer_exports(space: Space, keys: Collection[UUID]) -> None:
    """Closes the requests for a customer's data that were made from these conversations."""
    waiting = space.referrals.filter(kind=Referral.Kind.EXPORT, status=Referral.Status.WAITING)
    waiting.filter(conversation_id__in=keys).update(status=Referral.Status.DONE, closed_at=timezone.now())


def waiting_counts(person: Person) -> dict[Space, int]:
    """Counts the waiting referrals in each space where this person may answer them."""
    spaces = {space.id: space for space in person.spaces if person.may(Action.HOLD_AND_ERASE, space)}
    counts = _waiting().values_list("space_id").annotate(Count("id"))
    return {spaces[space_id]: count for space_id, count in counts if space_id in spaces}


def referrals_in(space: Space, *, waiting: bool) -> QuerySet[Referral]:
    if waiting:
        return _waiting().filter(space=space)
    return space.referrals.exclude(status=Referral.Status.WAITING)


def referral_in(space: Space, referral_id: UUID) -> Referral:
    if referral := space.referrals.filter(id=referral_id).first():
        return referral
    raise NotFound(_("There is no such referral."))


def record(referral: Referral, action: str, actor: Actor, note: str = "", **detail: object) -> None:
    write_receipt(
        referral.space_id,
        action,
        actor=actor,
        target=f"referral:{referral.id}",
        conversation_key=referral.conversation_id,
        detail={"kind": referral.kind, **detail},
        note=note,
    )


def _waiting() -> QuerySet[Referral]:
    return Referral.objects.filter(status=Referral.Status.WAITING).exclude(_MET)

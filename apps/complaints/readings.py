"""Lets one person of support read one conversation's messages, for as long as security allows."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.rules import Action
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.complaints import mail
from apps.complaints.models import Referral
from apps.complaints.referrals import record
from apps.conversations.items import Event
from apps.conversations.models import Message
from apps.conversations.receipt_links import link_receipt
from apps.conversations.selectors import open_message, with_aliases
from apps.core.damage import Damage
from apps.core.db.paging import Page, paginate
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound
from apps.spaces.models import Space
from apps.turns.storage.retention import live_messages

MAX_HOURS = 24
DEFAULT_HOURS = 4
PAGE_SIZE = 100


def readings_for(person: Person, space: Space) -> QuerySet[Referral]:
    found = space.referrals.filter(kind=Referral.Kind.READING)
    return found if person.may(Action.GRANT_READING, space) else found.filter(reader_id=person.actor.id)


def open_to(person: Person, space: Space) -> QuerySet[Referral]:
    """Returns the person's own grants that have not run out, the first to end first."""
    own = space.referrals.filter(kind=Referral.Kind.READING, reader_id=person.actor.id)
    return own.filter(readable_until__gt=timezone.now()).order_by("readable_until")


def reading_for(person: Person, space: Space, reading_id: UUID) -> Referral:
    if reading := readings_for(person, space).filter(id=reading_id).first():
        return reading
    raise NotFound(_("There is no such referral."))


@transaction.atomic
def grant(reading: Referral, *, hours: int = DEFAULT_HOURS, reviewer: Person) -> None:
    if not 1 <= hours <= MAX_HOURS:
        raise Invalid("hours", _("choose 1 to 24"))
    if reading.reader_id == reviewer.actor.id:
        raise Forbidden(_("Nobody decides their own request. It needs a second person."))
    now = timezone.now()
    until = now + timedelta(hours=hours)
    if not Referral.objects.filter(id=reading.id, status=Referral.Status.WAITING).update(
        status=Referral.Status.DONE, closed_at=now, granted_by=reviewer.actor.label, readable_until=until
    ):
        raise Conflict(_("This referral was already answered."))
    mail.tell_referrer(reading)
    reader = {"email": reading.referred_by, "reader_id": reading.reader_id}
    record(reading, "reading.granted", reviewer.actor, until=until.isoformat(), **reader)


@transaction.atomic
def end(reading: Referral, *, reviewer: Person) -> None:
    now = timezone.now()
    if not Referral.objects.filter(id=reading.id, readable_until__gt=now).update(readable_until=now):
        raise Conflict(_("This leave to read was never granted, or is already over."))
    record(reading, "reading.ended", reviewer.actor, email=reading.referred_by)


def read(reading: Referral, cursor: str | None, damage: Damage[Message], *, reader: Person) -> Page[Event]:
    """Returns a page of what the customer said and was told, and leaves a receipt.

    It leaves out turns, actions and internal notes. A task's grant does not reach its conversations.
    """
    # Security could read all of it anyway, and may check what it has let someone see.
    if reading.reader_id != reader.actor.id and not reader.may(Action.READ_TURNS, reading.space):
        raise Forbidden(_("This leave to read is someone else's."))
    if not reading.is_readable:
        raise Forbidden(_("This leave to read was never granted, or is already over."))
    keys = with_aliases([reading.conversation_id])
    rows = live_messages(reading.space).filter(conversation_id__in=keys, kind="message")
    page = paginate(rows, ("occurred_at", "id"), cursor, PAGE_SIZE)
    shown = [
        (row, item)
        for row, item in damage.readable(page.items, open_message)
        if isinstance(item, Event) and item.visibility == "public"
    ]
    with transaction.atomic():
        receipt = write_receipt(
            reading.space_id,
            "conversation.read",
            kind=Receipt.Kind.QUALITY,
            actor=reader.actor,
            target=f"conversation:{reading.conversation_id}",
            conversation_key=reading.conversation_id,
            detail={
                "turns": 0,
                "messages": len(shown),
                "reading_id": reading.id,
                "granted_by": reading.granted_by,
            },
        )
        link_receipt(receipt, keys | {row.task_id for row, _item in shown})
    return Page([item for _row, item in shown], page.next_cursor)

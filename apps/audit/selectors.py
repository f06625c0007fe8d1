from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import BinaryField, ExpressionWrapper, F, Q, QuerySet

from apps.audit.models import Receipt, ReceiptNote
from apps.core.crypto.vault import Unreadable
from apps.core.days import start_of
from apps.core.db.fields import EncryptedTextField
from apps.core.db.paging import Page, paginate
from apps.core.errors import NotFound


@dataclass(frozen=True)
class ReceiptFilter:
    """A receipt must match every member that is set. `until` is exclusive."""

    actor_id: str = ""
    action: str = ""
    kind: str = ""
    target: str = ""
    # A subquery of receipts' numbers, such as those of one conversation.
    among: QuerySet | None = None
    # These match what was done to the source or its keys, and what was done with those keys.
    source_id: UUID | None = None
    source_key_ids: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None


def receipts_matching(chain_id: UUID, wanted: ReceiptFilter) -> QuerySet[Receipt]:
    conditions = {
        "actor_id": wanted.actor_id,
        "action": wanted.action,
        "kind": wanted.kind,
        "target": wanted.target,
        "at__gte": wanted.since,
        "at__lt": wanted.until,
    }
    receipts = Receipt.objects.filter(
        chain_id=chain_id, **{name: to for name, to in conditions.items() if to}
    )
    if wanted.among is not None:
        receipts = receipts.filter(seq__in=wanted.among)
    if wanted.source_id:
        targets = [f"source:{wanted.source_id}", *(f"key:{key_id}" for key_id in wanted.source_key_ids)]
        receipts = receipts.filter(Q(target__in=targets) | Q(actor_id__in=wanted.source_key_ids))
    return receipts


def search_receipts(
    chain_id: UUID, wanted: ReceiptFilter, cursor: str | None, limit: int = 50, *, oldest_first: bool = False
) -> Page[Receipt]:
    # For a range of time, ordering by time lets the database use its index by time.
    names = ("at", "seq") if (wanted.since or wanted.until) and wanted.among is None else ("seq",)
    order = names if oldest_first else tuple(f"-{name}" for name in names)
    return paginate(receipts_matching(chain_id, wanted), order, cursor, limit)


def receipts_on(chain_id: UUID, day: date) -> QuerySet[Receipt]:
    return receipts_matching(
        chain_id, ReceiptFilter(since=start_of(day), until=start_of(day + timedelta(days=1)))
    )


def receipt_at(chain_id: UUID, seq: int) -> Receipt:
    if receipt := Receipt.objects.filter(chain_id=chain_id, seq=seq).first():
        return receipt
    raise NotFound("There is no such receipt.")


def notes_of(receipts: Iterable[Receipt]) -> dict[UUID, ReceiptNote | None]:
    """Maps receipt ids to their notes. An erased note is absent, and one that cannot be decrypted is None."""
    ids = [receipt.receipt_id for receipt in receipts if receipt.note_digest]
    rows = ReceiptNote.objects.filter(receipt_id__in=ids).values_list(
        "receipt_id", "salt", ExpressionWrapper(F("text"), BinaryField())
    )
    notes: dict[UUID, ReceiptNote | None] = {}
    for receipt_id, salt, payload in rows:
        try:
            text = EncryptedTextField().from_db_value(payload) or ""
            notes[receipt_id] = ReceiptNote(receipt_id=receipt_id, salt=salt, text=text)
        except Unreadable:
            notes[receipt_id] = None
    return notes


def as_checkable(receipts: Sequence[Receipt]) -> list[dict[str, Any]]:
    """Returns each receipt in the form that was hashed, with its hash and its note, so that it can be
    verified.
    """
    notes = {key: note.hashed_fields() for key, note in notes_of(receipts).items() if note}
    return [
        receipt.hashed_fields() | {"hash": receipt.hash, "note": notes.get(receipt.receipt_id)}
        for receipt in receipts
    ]

"""Deletes the free text of receipts. The chain holds only its salted digest, and so stays whole."""

from collections.abc import Collection
from uuid import UUID

from django.db.models import Q

from apps.audit.actors import Actor
from apps.audit.models import Receipt, ReceiptNote
from apps.audit.services import write_receipt
from apps.spaces.models import Space


def delete_notes(space: Space, which: Q, *, actor: Actor) -> int:
    """Its own receipt names the notes that go, which is what tells this from tampering."""
    receipts = Receipt.objects.filter(which, chain_id=space.id).exclude(note_digest="")
    notes = ReceiptNote.objects.filter(receipt_id__in=receipts.values("receipt_id"))
    ids = sorted(map(str, notes.values_list("receipt_id", flat=True)))
    if ids:
        notes.delete()
        write_receipt(
            space.id, "notes.erased", actor=actor, target="notes", item_ids=ids, detail={"deleted": len(ids)}
        )
    return len(ids)


def about(keys: Collection[UUID]) -> Q:
    """The receipts of these conversations and tasks. A hold's stay until its target is erased."""
    return Q(conversation_key__in=keys) & ~Q(action__startswith="legal_hold.")

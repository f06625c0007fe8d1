"""Recomputes a day's receipts and their links."""

from collections.abc import Iterator
from datetime import date
from functools import cache
from uuid import UUID

from django.db.models import QuerySet

from apps.audit.models import Chain, Receipt, chain_mac
from apps.audit.selectors import notes_of, receipts_on
from apps.audit.services import CHAIN_ALTERED, first_hash
from apps.core.chunks import in_chunks
from apps.evidence.verification.report import Break

# A receipt of a deletion lists a thousand digests, so few are held at once.
CHUNK = 200


def receipt_breaks(chain_id: UUID, day: date) -> Iterator[Break]:
    chain = Receipt.objects.filter(chain_id=chain_id)
    last_seq, last_hash = 0, first_hash(chain_id)

    @cache
    def erased_notes() -> set[str]:
        return {item for receipt in intact(chain.filter(action="notes.erased")) for item in receipt.item_ids}

    receipts = receipts_on(chain_id, day).order_by("seq").iterator(chunk_size=CHUNK)
    for chunk in in_chunks(receipts, CHUNK):
        notes = notes_of(chunk)
        for receipt in chunk:
            before: str | None = last_hash
            if receipt.seq != last_seq + 1:
                # The one before is another day's: this is the day's first, or a clock was behind at midnight.
                before = chain.filter(seq=receipt.seq - 1).values_list("hash", flat=True).first()
            if before != receipt.prev_hash:
                yield Break("sequence_gap" if before is None else "prev_hash_mismatch", seq=receipt.seq)
            if fault := receipt.fault():
                yield Break(fault, seq=receipt.seq)
            elif receipt.action == CHAIN_ALTERED:
                yield Break("head_mismatch", seq=receipt.seq)
            elif receipt.receipt_id in notes:
                note = notes[receipt.receipt_id]
                if not note or note.digest() != receipt.note_digest:
                    yield Break("note_mismatch", seq=receipt.seq)
            elif receipt.note_digest and str(receipt.receipt_id) not in erased_notes():
                # An erasure may have run since the list was read.
                erased_notes.cache_clear()
                if str(receipt.receipt_id) not in erased_notes():
                    yield Break("note_mismatch", seq=receipt.seq)
            last_seq, last_hash = receipt.seq, receipt.hash


def head_breaks(chain_id: UUID) -> Iterator[Break]:
    """Finds receipts cut from the end, or added past it, which no seal covers yet."""
    receipts = Receipt.objects.filter(chain_id=chain_id)
    # In this order, a receipt that is written meanwhile cannot look like one past the head.
    last_seq = receipts.order_by("seq").values_list("seq", flat=True).last() or 0
    chain = Chain.objects.filter(id=chain_id).first()
    if not chain or last_seq > chain.seq or chain.mac != chain_mac(chain):
        yield Break("head_mismatch", seq=last_seq)
    elif chain.seq and not receipts.filter(seq=chain.seq, hash=chain.head).exists():
        yield Break("head_mismatch", seq=chain.seq)


def intact(receipts: QuerySet[Receipt]) -> Iterator[Receipt]:
    """Only a receipt that the console wrote, and that is unchanged, can excuse a change."""
    in_order = receipts.order_by("seq").iterator(chunk_size=CHUNK)
    return (receipt for receipt in in_order if not receipt.fault())

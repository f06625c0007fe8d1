"""Receipts as a download: CSV for a spreadsheet, JSON Lines for a verifier."""

from collections.abc import Iterable, Iterator
from typing import Literal
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.selectors import ReceiptFilter, as_checkable, receipts_matching
from apps.audit.services import chain_of, write_receipt
from apps.audit.words import plain_words
from apps.core.db.paging import paginate
from apps.core.spreadsheets import csv_heading, csv_rows

Format = Literal["csv", "jsonl"]
COLUMNS = ["seq", "at", "actor", "actor_kind", "what", "action", "target", "detail", "items", "note", "hash"]
CHUNK = 200


def export_receipts(
    chain_id: UUID, wanted: ReceiptFilter, file_format: Format, *, actor: Actor
) -> Iterator[bytes]:
    """Oldest first. Its own receipt is written before the first byte, and counts exactly these rows."""
    receipts = receipts_matching(chain_id, wanted).filter(seq__lte=chain_of(chain_id).seq)
    detail = {"receipts": receipts.count(), "format": file_format}
    write_receipt(chain_id, "receipts.exported", actor=actor, target="receipts", detail=detail)
    return (_as_csv if file_format == "csv" else _as_json_lines)(_chunks(receipts))


def _chunks(receipts: QuerySet[Receipt]) -> Iterator[list[Receipt]]:
    cursor: str | None = ""
    while cursor is not None:
        page = paginate(receipts, ("seq",), cursor, CHUNK)
        cursor = page.next_cursor
        yield page.items


def _as_json_lines(chunks: Iterable[list[Receipt]]) -> Iterator[bytes]:
    return (msgspec.json.Encoder().encode_lines(as_checkable(chunk)) for chunk in chunks)


def _as_csv(chunks: Iterable[list[Receipt]]) -> Iterator[bytes]:
    yield csv_heading(COLUMNS)
    for chunk in chunks:
        yield csv_rows(
            [
                receipt.seq,
                entry["at"],
                receipt.actor_label,
                receipt.actor_kind,
                plain_words(receipt),
                receipt.action,
                receipt.target,
                msgspec.json.encode(receipt.detail).decode(),
                len(receipt.item_ids),
                entry["note"]["text"] if entry["note"] else "",
                receipt.hash,
            ]
            for receipt, entry in zip(chunk, as_checkable(chunk), strict=True)
        )

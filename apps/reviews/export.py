"""A signed-off review as one signed file, which `verify-case` checks offline."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from django.db import transaction
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.selectors import as_checkable
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION
from apps.core.days import day_of, hashed_time
from apps.core.errors import Conflict
from apps.core.spreadsheets import csv_heading, csv_rows
from apps.evidence import formats
from apps.evidence.cases.export import CaseFile, signed_archive
from apps.evidence.cases.proofs import receipt_proofs
from apps.evidence.selectors import as_exported, seals_of
from apps.reviews.entries import Entry, Right
from apps.reviews.models import AccessReview
from apps.reviews.selectors import vouching_receipt
from apps.reviews.wording import gap_words, row_of

COLUMNS = (
    *("kind", "id", "name", "holder", "right", "space", "source", "granted_by", "granted_at", "approved_by"),
    *("expires_at", "last_use", "decision", "decided_by", "decided_at", "own_access", "outcome"),
)


def export_review(review: AccessReview, *, actor: Actor) -> CaseFile:
    if not review.signed_off_at:
        raise Conflict(_("Sign this review off first."))
    receipt = vouching_receipt(review)
    day = day_of(receipt.at)
    seal = seals_of(ORGANISATION).filter(day=day).first()
    proof = receipt_proofs(ORGANISATION, day, [receipt.seq])[receipt.seq] if seal else None
    checkable = as_checkable([receipt])[0]
    with transaction.atomic():
        export = write_receipt(ORGANISATION, "access_review.exported", actor=actor, target=review.target)
    manifest = {
        "type": formats.REVIEW_TYPE,
        "version": formats.REVIEW_VERSION,
        "chain_id": str(ORGANISATION),
        "exported_at": hashed_time(export.at),
        "exported_by": export.actor_label,
        "review": review.statement(),
        "receipts": [checkable | {"proof": proof}],
        **as_exported(ORGANISATION, [seal] if seal else []),
    }
    entries = review.inventory.entries
    context = {
        "review": review,
        "rows": list(map(row_of, entries)),
        "gaps": gap_words(review.inventory.gaps),
        "note": checkable["note"],
    }
    with timezone.override(UTC):
        summary = render_to_string("access_review/summary.html", context)
    files = {
        "summary.html": summary.encode(),
        "review.csv": csv_heading(COLUMNS) + csv_rows(row for entry in entries for row in _csv_rows(entry)),
        "review.json": msgspec.json.format(msgspec.json.encode(manifest)),
    }
    name = f"access-review-{day_of(review.as_of)}-{review.id.hex[:8]}.zip"
    return CaseFile(name, signed_archive(files, formats.REVIEW_LABEL))


def _csv_rows(entry: Entry) -> Iterator[tuple[object, ...]]:
    """One row for each right, so that an auditor can filter by it."""
    decision, use = entry.decision, entry.last_use
    assert decision
    last_use = _time(use.at) or ("never" if use.known else "not known")
    for right in entry.rights or [Right("", "")]:
        yield (
            *(entry.kind, entry.id, entry.name, entry.holder, right.name),
            "whole organisation" if right.space is None else right.space,
            *(right.source, right.granted_by, _time(right.granted_at), right.approved_by),
            *(_time(right.until or entry.expires_at), last_use),
            *(decision.choice, decision.by, _time(decision.at), decision.own_access, decision.outcome),
        )


def _time(moment: datetime | None) -> str:
    return hashed_time(moment.replace(microsecond=0)) if moment else ""

"""One signed download with everything about a conversation."""

import io
import zipfile
from dataclasses import dataclass
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import transaction

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.core.crypto.signing import public_key, sign
from apps.core.days import day_of
from apps.evidence import formats
from apps.evidence.cases.gathering import gather, receipts_about
from apps.evidence.cases.manifest import describe_case, turn_files
from apps.evidence.cases.summary import render_summary
from apps.evidence.offline import verify_case
from apps.evidence.verification.report import Break
from apps.spaces.models import Space
from apps.turns.queries.relatives import with_relatives


@dataclass(frozen=True)
class CaseFile:
    name: str
    data: bytes


def export_case(space: Space, conversation_key: UUID, *, actor: Actor) -> CaseFile:
    """Evidence that no longer verifies is still exported, and its summary opens by saying so."""
    material = gather(space, conversation_key)
    included = with_relatives(material.keys)
    with transaction.atomic():
        export = write_receipt(
            space.id,
            "case.exported",
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            target=f"conversation:{conversation_key}",
            conversation_key=conversation_key,
            item_ids=[opened.turn.turn_id for opened in material.turns],
            detail={"turns": len(material.turns), "messages": len(material.messages)},
        )
        link_receipt(export, included)
    receipts = []
    for receipt in receipts_about(space, material):
        # An outsider cannot check a receipt's MAC, so one that fails is left out.
        if fault := receipt.fault():
            material.damaged.append(Break(fault, seq=receipt.seq))
        else:
            receipts.append(receipt)
    case = describe_case(space, material, receipts, export)
    turns = turn_files(space, material, case)
    findings = verify_case(case, turns.__getitem__, public_key(), settings.TSA_CERTIFICATES)
    files = {
        "summary.html": render_summary(space, material, receipts, case, findings).encode(),
        "case.json": msgspec.json.format(msgspec.json.encode(case)),
        **turns,
    }
    return CaseFile(f"case-{conversation_key.hex[:12]}-{day_of(export.at)}.zip", signed_archive(files))


def signed_archive(files: dict[str, bytes], label: bytes = formats.CASE_LABEL) -> bytes:
    """The signature is the end of the archive's comment, so it covers every other byte, headers too."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
        archive.comment = label + b"0" * formats.SIGNATURE_LENGTH
    unsigned = buffer.getvalue()[: -formats.SIGNATURE_LENGTH]
    return unsigned + sign(formats.case_message(unsigned, label)).encode()

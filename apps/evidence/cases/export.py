"""One signed download with everything about a conversation."""

import io
import zipfile
from dataclasses import dataclass
from uuid import UUID

import msgspec
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.core.crypto.signing import public_key, sign
from apps.core.crypto.vault import Unreadable
from apps.core.days import day_of
from apps.core.errors import Conflict
from apps.evidence import formats
from apps.evidence.cases.gathering import gather, receipts_about
from apps.evidence.cases.manifest import describe_case, turn_files
from apps.evidence.cases.summary import render_summary
from apps.evidence.offline import verify_case
from apps.spaces.models import Space


@dataclass(frozen=True)
class CaseFile:
    name: str
    data: bytes


def export_case(space: Space, conversation_key: UUID, *, actor: Actor) -> CaseFile:
    """Evidence that no longer verifies is still exported, and its summary opens by saying so."""
    try:
        material = gather(space, conversation_key)
    except Unreadable:
        raise Conflict(
            _("Part of this conversation was altered in the database. Run the verify command.")
        ) from None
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
    receipts = receipts_about(space, material)
    case = describe_case(space, material, receipts, export)
    turns = turn_files(space, material, case)
    findings = verify_case(case, turns.__getitem__, public_key())
    files = {
        "summary.html": render_summary(space, material, receipts, case, findings).encode(),
        "case.json": msgspec.json.format(msgspec.json.encode(case)),
        **turns,
    }
    return CaseFile(f"case-{conversation_key.hex[:12]}-{day_of(export.at)}.zip", signed_archive(files))


def signed_archive(files: dict[str, bytes]) -> bytes:
    """The signature is the end of the archive's comment, so it covers every other byte, headers too."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
        archive.comment = formats.CASE_LABEL + b"0" * formats.SIGNATURE_LENGTH
    unsigned = buffer.getvalue()[: -formats.SIGNATURE_LENGTH]
    return unsigned + sign(formats.case_message(unsigned)).encode()

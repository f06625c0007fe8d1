"""What a record must satisfy beyond its schema. What can be left out is, and the rest is refused."""

from datetime import datetime

from msgspec import UNSET, Raw

from apps.core.errors import Invalid
from apps.spaces.documents import keeps_more
from apps.spaces.models import Source
from apps.turns.records.calls import number_repeated_ids
from apps.turns.records.dating import LONGEST_TURN, correct_clock
from apps.turns.records.fitting import read_sent_record
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import TurnRecord


def checked_record(source: Source, raw: Raw, now: datetime) -> TurnRecord:
    """Raises `Invalid` for a record that cannot be identified, or keeps more than its mode."""
    record = read_sent_record(raw, source.name, now)
    if keeps_more(record.content_mode, allowed := source.content_mode):
        raise Invalid(
            "content_mode", f"this source may record at most `{allowed}`", code="content_mode_refused"
        )
    if not (record.conversation_id or record.task_id):
        raise Invalid("conversation_id", "required without a task_id")

    _check_blobs(record)
    _clear_missing_blobs(record)
    number_repeated_ids(record.calls)
    correct_clock(record, now)
    if record.ended_at and not record.started_at <= record.ended_at < record.started_at + LONGEST_TURN:
        record.ended_at = None
        note_omission(record, "ended_at", "invalid")
    return record


def _check_blobs(record: TurnRecord) -> None:
    mode, claims_every_value = record.content_mode, record.completeness == "complete"
    for key, blob in record.blobs.items():
        if mode != "stored":
            if blob.content is not UNSET and blob.content is not None:
                raise Invalid(f"blobs.{key}.content", f"not allowed in `{mode}` mode")
            blob.content = UNSET
        elif blob.content is UNSET and claims_every_value:
            note_omission(record, "blobs.content", "missing")

        if mode == "hash_only" and blob.pointer:
            raise Invalid(f"blobs.{key}.pointer", "not allowed in `hash_only` mode")
        if (blob.pointer is not None) != (mode == "pointer"):
            note_omission(record, "blobs.pointer", "invalid" if blob.pointer else "missing")
            blob.pointer = None


def _clear_missing_blobs(record: TurnRecord) -> None:
    for where, index, member, key in list(record.blob_uses()):
        if key not in record.blobs:
            setattr(record.output if where == "output" else getattr(record, where)[index], member, None)
            note_omission(record, f"{where}.{member}", "missing")

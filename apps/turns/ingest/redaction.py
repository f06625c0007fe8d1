"""Masks an arriving record, and separates its values, each checked against its digest, from its frame."""

import logging
from typing import Any

import msgspec
from msgspec import UNSET

from apps.core import wire
from apps.core.classified.masking import mask_struct
from apps.core.crypto.canonical import canonical, digest_of
from apps.core.errors import Invalid
from apps.core.masking import Counts, mask_value
from apps.turns.records.frames import Frame
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import Blob, TurnRecord

logger = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode


def redact(record: TurnRecord) -> tuple[Frame, dict[str, Any]]:
    """Changes `record` in place, and returns its frame and its values."""
    frame, contents = Frame(record), {}
    for key, blob in record.blobs.items():
        if blob.content is UNSET:
            continue
        value, blob.content = blob.content, UNSET
        counts: Counts = {}
        if (form := _checked_form(key, blob, value)) is None:
            note_omission(record, "blobs.content", "too_large")
            continue
        if (value := _masked(record, value, counts, form)) is UNSET:
            continue
        contents[key] = value
        if counts:
            frame.masked.append(key)
            describe(blob, value)

    _leave_out_deep_observations(record)
    if not mask_struct(record, {}):
        mark_partial(record)
    for call in record.calls:
        if call.args and call.args in frame.masked and call.args_hash:
            frame.original_args_hashes[call.call_id] = call.args_hash
            call.args_hash = record.blobs[call.args].sha256
    return frame, contents


def describe(blob: Blob, value: Any) -> None:
    """Gives a blob the digest and size of the value that it now stands for."""
    form = canonical(value)
    blob.sha256, blob.size = digest_of(form), len(form)


def _checked_form(key: str, blob: Blob, value: Any) -> bytes | None:
    """Returns None for a value that is nested too deeply, or has a number too large to digest."""
    try:
        form = canonical(value)
        wire.check_depth(value, form, key)
    except (OverflowError, RecursionError, Invalid):
        return None
    if digest_of(form) != blob.sha256:
        raise Invalid(f"blobs.{key}.sha256", "not the digest of the content", code="blob_digest_mismatch")
    if blob.size is not None and blob.size != len(form):
        raise Invalid(
            f"blobs.{key}.size", "not the size of the canonical content", code="blob_digest_mismatch"
        )
    return form


def _masked(record: TurnRecord, value: Any, counts: Counts, encoded: bytes) -> Any:
    """Returns UNSET, and marks the record as partial, when the value cannot be masked."""
    try:
        return mask_value(value, counts, encoded)
    except Exception:
        logger.exception("A value could not be masked, so it was dropped.")
        note_omission(record, "blobs.content", "invalid")
        return UNSET


def mark_partial(record: TurnRecord) -> None:
    if record.completeness in ("complete", "unknown"):
        record.completeness = "partial"


def _leave_out_deep_observations(record: TurnRecord) -> None:
    for call in record.calls:
        for observation in call.observations:
            try:
                wire.check_depth(observation.fields, _encode(observation.fields), "fields")
            except (Invalid, RecursionError):
                observation.fields = {}
                note_omission(record, "calls.observations.fields", "too_large")

"""Checks each value against its digest, masks it, and parts it from the frame."""

import logging
from typing import Any

import msgspec
from msgspec import UNSET

from apps.core import wire
from apps.core.crypto.canonical import canonical, digest_of
from apps.core.errors import Invalid
from apps.core.masking import Counts, mask_value
from apps.turns.records.frames import Frame
from apps.turns.records.record import Blob, TurnRecord
from apps.turns.records.statements import Attribute, Preference, Presented, Watch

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
        value = _masked(record, value, counts, _checked_form(key, blob, value))
        if value is UNSET:
            continue
        contents[key] = value
        if counts:
            frame.masked.append(key)
            describe(blob, value)

    for call in record.calls:
        if call.args and call.args in frame.masked and call.args_hash:
            frame.original_args_hashes[call.call_id] = call.args_hash
            call.args_hash = record.blobs[call.args].sha256
    _mask_frame(record)
    return frame, contents


def describe(blob: Blob, value: Any) -> None:
    """Gives a blob the digest and size of the value that it now stands for."""
    form = canonical(value)
    blob.sha256, blob.size = digest_of(form), len(form)


def _checked_form(key: str, blob: Blob, value: Any) -> bytes:
    try:
        form = canonical(value)
    except OverflowError:
        raise Invalid(f"blobs.{key}.content", "has a number too large to digest") from None
    except RecursionError:
        raise Invalid(f"blobs.{key}.content", wire.TOO_DEEP) from None
    wire.check_depth(value, form, f"blobs.{key}.content")
    if digest_of(form) != blob.sha256:
        raise Invalid(f"blobs.{key}.sha256", "not the digest of the content", code="blob_digest_mismatch")
    if blob.size is not None and blob.size != len(form):
        raise Invalid(
            f"blobs.{key}.size", "not the size of the canonical content", code="blob_digest_mismatch"
        )
    return form


def _masked(record: TurnRecord, value: Any, counts: Counts, encoded: bytes) -> Any:
    """UNSET, and a record that says it is partial, when the value cannot be masked."""
    try:
        return mask_value(value, counts, encoded)
    except Exception:
        logger.exception("A value could not be masked, so it was dropped.")
        if record.completeness in ("complete", "unknown"):
            record.completeness = "partial"
        return UNSET


def _mask_frame(record: TurnRecord) -> None:
    """Observations and interactions carry values in every content mode."""

    def masked(fields: dict[str, Any], field: str, longest: int | None = None) -> dict[str, Any]:
        encoded = _encode(fields)
        wire.check_depth(fields, encoded, field)
        fields = _masked(record, fields, {}, encoded) or {}
        # A marker can be longer than what it replaces, and the stored record must still read back.
        return {name: _cut(value, longest) for name, value in fields.items()} if longest else fields

    for index, call in enumerate(record.calls):
        for observation in call.observations:
            observation.fields = masked(observation.fields, f"calls[{index}].observations")
    for item in record.interactions:
        if isinstance(item, Presented):
            for shown in item.items:
                shown.shown = masked(shown.shown, "interactions", 256)
        elif isinstance(item, Preference):
            item.values = masked({item.attr: item.values}, "interactions", 256).get(item.attr, [""])
        elif isinstance(item, Attribute):
            item.value = masked({item.name: item.value}, "interactions", 256).get(item.name, "")
        elif isinstance(item, Watch):
            item.condition = masked({"": item.condition}, "interactions", 500).get("", "?")


def _cut(value: Any, longest: int) -> Any:
    if isinstance(value, list):
        return [_cut(item, longest) for item in value]
    return value[:longest] if isinstance(value, str) else value

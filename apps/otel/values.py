"""A tool's arguments and result: masked, then hashed, so that no digest lets a card number be guessed."""

import logging
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from apps.core import wire
from apps.core.crypto.canonical import canonical, digest, digest_of
from apps.core.errors import Invalid
from apps.core.masking import Counts, mask_text, mask_value
from apps.otel.dialects.attributes import parsed
from apps.turns.records.record import Blob

logger = logging.getLogger(__name__)


class Value(NamedTuple):
    blob: Blob
    # As JSON. None if the source keeps only digests.
    content: msgspec.Raw | None
    masked: bool
    # The digest of the value without what its tool's normalizers name.
    normalized_digest: str | None


def read_value(value: Any, attribute: str, normalizers: Sequence[str] = ()) -> Value | None:
    """Returns None if the value cannot be masked."""
    try:
        form = canonical(value)
    except OverflowError:
        raise Invalid(attribute, "has a number too large to digest") from None
    except RecursionError:
        raise Invalid(attribute, wire.TOO_DEEP) from None
    wire.check_depth(value, form, attribute)

    counts: Counts = {}
    try:
        value = mask_value(value, counts, form)
    except Exception:
        logger.exception("A span's value could not be masked, so it was dropped.")
        return None
    if counts:
        form = canonical(value)
    blob = Blob(digest_of(form), len(form))
    normalized = digest(without(value, normalizers)) if normalizers else blob.sha256
    return Value(blob, msgspec.Raw(msgspec.json.encode(value)), bool(counts), normalized)


def as_json(sent: Any) -> Any:
    return parsed(sent) if type(sent) is str else _finite(sent)


def _finite(value: Any) -> Any:
    """An attribute may hold numbers that JSON cannot."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def label(sent: Any, longest: int = 256) -> str | None:
    """A name that is masked, since names are stored in columns that are not encrypted."""
    return None if sent is None else _masked_label(str(sent)[: 2 * longest])[:longest] or None


@lru_cache(maxsize=1024)
def _masked_label(text: str) -> str:
    return mask_text(text.replace("\0", ""), {})


def without(value: Any, pointers: Sequence[str]) -> Any:
    """A copy without what these JSON Pointers name. All of them refer to the value as it was given."""
    paths = [
        [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
        for pointer in pointers
    ]
    return _without(value, paths)


def _without(value: Any, paths: list[list[str]]) -> Any:
    if not paths or not isinstance(value, dict | list):
        return value
    members = value.items() if isinstance(value, dict) else ((str(n), item) for n, item in enumerate(value))
    kept = {
        name: _without(item, [path[1:] for path in paths if path[0] == name])
        for name, item in members
        if [name] not in paths
    }
    return kept if isinstance(value, dict) else list(kept.values())

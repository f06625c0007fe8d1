"""A value that is taken out must leave no digest from which it could be guessed."""

from typing import Any

import msgspec

from apps.turns.ingest.redaction import describe
from apps.turns.records.frames import Frame
from apps.turns.records.record import Call


def replace_digests(frame: Frame, key: str, value: Any) -> list[tuple[Call, str]]:
    """Makes a blob, and the calls that took it as arguments, describe `value`. Returns their old hashes."""
    blob = frame.record.blobs[key]
    describe(blob, value)
    if key not in frame.masked:
        frame.masked.append(key)
    old = [(call, call.args_hash) for call in frame.record.calls if call.args == key and call.args_hash]
    for call, _hash in old:
        call.args_hash = blob.sha256
    if old and frame.spans:
        # Spans repeat the hashes. A late one takes them from the record, so none is missed.
        spans = msgspec.json.decode(frame.spans)
        for part in spans["parts"]:
            part.pop("args_hash", None)
        frame.spans = msgspec.json.encode(spans)
    return old

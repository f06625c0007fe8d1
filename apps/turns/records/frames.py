"""The stored form of a turn: its record without values (the frame), and the values by blob key."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from apps.core.crypto.vault import Vault
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord


@dataclass
class Frame:
    record: TurnRecord
    # The keys of the blobs that masking changed.
    masked: list[str] = field(default_factory=list)
    # By call id. They would let masked arguments be guessed, so only a replay case may carry them.
    original_args_hashes: dict[str, str] = field(default_factory=dict)
    # For a turn made from spans: what each said, masked and without values, as JSON. Later spans join these.
    spans: bytes = b""


class _StoredFrame(msgspec.Struct, omit_defaults=True):
    # In version 1, the record starts with `salt` and `turn_id`, which is how a reader tells the versions apart.
    # Version 2 leaves both out, because they do not compress and can be worked out again.
    record: msgspec.Raw
    masked: list[str] = []
    original_args_hashes: dict[str, str] = {}
    spans: msgspec.Raw = msgspec.Raw()


@dataclass(frozen=True)
class EncryptedBody:
    frame: bytes
    contents: bytes | None


_VALUE_COUNT = re.compile(rb',"value_count":[0-9]+\}\Z')
_SALT = re.compile(rb'\A\{"salt":"[0-9a-f]{32}",')

_encode = msgspec.json.Encoder().encode
_decode_frame = msgspec.json.Decoder(_StoredFrame).decode
_decode_record = msgspec.json.Decoder(TurnRecord).decode
_decode_contents = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encrypt_body(vault: Vault, frame: Frame, contents: dict[str, Any]) -> EncryptedBody:
    """`frame.record` has no content left in its blobs."""
    turn_id, record_json = frame.record.turn_id, _counted(frame.record, contents)
    rest = b"{" + record_json[len(_opening(turn_id)) :]
    stored = _StoredFrame(msgspec.Raw(rest), frame.masked, frame.original_args_hashes)
    if frame.spans:
        stored.spans = msgspec.Raw(frame.spans)
    return EncryptedBody(
        vault.encrypt(_encode(stored), f"frame:{turn_id}"),
        vault.encrypt(_encode(contents), f"contents:{turn_id}") if contents else None,
    )


def _counted(record: TurnRecord, contents: dict[str, Any]) -> bytes:
    """A record that may lack values ends with `value_count`, so that a seal shows when they are deleted."""
    record_json = _encode(record)
    if record.completeness == "complete" or not contents:
        return record_json
    return b'%b,"value_count":%d}' % (record_json[:-1], len(contents))


def _opening(turn_id: str) -> bytes:
    return b'{"turn_id":%b,' % _encode(turn_id)


def _record_json(turn_id: str, stored: _StoredFrame) -> bytes:
    kept = bytes(stored.record)
    return kept if _SALT.match(kept) else _opening(turn_id) + kept[1:]


def _salted(vault: Vault, record_json: bytes) -> bytes:
    """Adds the member `salt`, which `read_record` drops.

    A record's digest outlives a rewrite, and must not confirm a guess at what was masked or erased. The salt
    is a keyed hash: the next version's says nothing about it, and an unchanged record keeps its digest.
    """
    salt = vault.keyed_hash("record", record_json.decode()).hex
    return b'{"salt":"%b",%b' % (salt.encode(), record_json[1:])


def read_record(record_json: bytes) -> TurnRecord:
    return _decode_record(_VALUE_COUNT.sub(b"}", _SALT.sub(b"{", record_json, count=1)))


def decrypt_frame(vault: Vault, turn_id: str, payload: bytes | memoryview) -> bytes:
    return vault.decrypt(payload, f"frame:{turn_id}")


def split_frame(vault: Vault, turn_id: str, payload: bytes | memoryview) -> tuple[bytes, msgspec.Raw]:
    """The JSON of the record, and that of its spans if it has any."""
    stored = _decode_frame(decrypt_frame(vault, turn_id, payload))
    return bytes(stored.record), stored.spans


def decrypt_contents(vault: Vault, turn_id: str, payload: bytes | memoryview) -> bytes:
    return vault.decrypt(payload, f"contents:{turn_id}")


def open_frame(vault: Vault, turn_id: str, payload: bytes | memoryview) -> Frame:
    stored = _decode_frame(decrypt_frame(vault, turn_id, payload))
    record = read_record(_record_json(turn_id, stored))
    return Frame(record, stored.masked, stored.original_args_hashes, bytes(stored.spans))


def open_record_json(vault: Vault, turn_id: str, payload: bytes | memoryview) -> bytes:
    record_json = _record_json(turn_id, _decode_frame(decrypt_frame(vault, turn_id, payload)))
    return record_json if _SALT.match(record_json) else _salted(vault, record_json)


def open_contents(vault: Vault, turn_id: str, payload: bytes | memoryview | None) -> dict[str, msgspec.Raw]:
    """Each value as its JSON, so that serving it loses no digit and parses nothing."""
    return _decode_contents(decrypt_contents(vault, turn_id, payload)) if payload else {}


def open_body(vault: Vault, turn: Turn) -> tuple[Frame, dict[str, Any]]:
    return open_frame(vault, turn.turn_id, turn.body.frame), open_contents(
        vault, turn.turn_id, turn.body.contents
    )


def record_digest(record_json: bytes) -> bytes:
    """Of the salted JSON. It holds each value's digest, so this covers the values too."""
    return hashlib.sha256(record_json).digest()

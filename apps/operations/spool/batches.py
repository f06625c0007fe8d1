"""The format of a spool file: a line with the version, the space's id, then the encrypted batch."""

from datetime import datetime
from uuid import UUID

import msgspec

from apps.core.crypto.vault import Unreadable, vault_of
from apps.core.models import DataKey

HEADER = b"niadra-console spool 1\n"
_PLACE = "spool:1"


class Batch(msgspec.Struct):
    key_id: str
    received_at: datetime
    # Pairs of a turn's id and its masked record, encrypted as it will be stored.
    frames: list[tuple[str, bytes]]
    # The codes of the request's refused records, for the source's page.
    refusals: list[str]


def encrypt_batch(space_id: UUID, batch: Batch) -> bytes:
    return HEADER + space_id.bytes + vault_of(space_id).encrypt(msgspec.msgpack.encode(batch), _PLACE)


def decrypt_batch(data: bytes) -> Batch:
    if not data.startswith(HEADER):
        raise Unreadable
    space_id, payload = data[len(HEADER) : len(HEADER) + 16], data[len(HEADER) + 16 :]
    try:
        return msgspec.msgpack.decode(vault_of(UUID(bytes=space_id)).decrypt(payload, _PLACE), type=Batch)
    except (ValueError, DataKey.DoesNotExist):
        raise Unreadable from None

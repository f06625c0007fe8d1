"""Encrypts with data keys. Each space has one, and so has the organisation.

The data keys are stored encrypted ("wrapped") with the master key.
"""

import hashlib
import hmac
import os
from functools import cache
from uuid import UUID

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction

from apps.core.crypto.compression import compress, decompress
from apps.core.db.locks import lock
from apps.core.models import DataKey

# This is used in place of a space's id for the organisation's own data key and receipt chain.
ORGANISATION = UUID(int=0)

# A payload is its compression's format byte, a 12-byte nonce, then AES-256-GCM over the compressed bytes.
_NONCE_SIZE = 12
_WRAPPING, _WRAPPING_BEFORE_MACS = "data-key-2", "data-key"


class Unreadable(Exception):
    """A payload was altered, moved to another row, or written under another key."""


class Vault:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._cipher = AESGCM(self.derive("encryption"))
        self._lookup = hashlib.blake2b(key=self.derive("lookup"), digest_size=16)

    def derive(self, purpose: str) -> bytes:
        return hmac.digest(self._key, f"niadra-console/{purpose}".encode(), "sha256")

    def encrypt(self, data: bytes, place: str) -> bytes:
        """Compresses and encrypts. `place` names the row and column, and decrypting needs the same `place`."""
        nonce = os.urandom(_NONCE_SIZE)
        version, compressed = compress(data)
        return version + nonce + self._cipher.encrypt(nonce, compressed, version + place.encode())

    def decrypt(self, payload: bytes | memoryview, place: str) -> bytes:
        payload = bytes(payload)
        version, nonce, ciphertext = payload[:1], payload[1 : 1 + _NONCE_SIZE], payload[1 + _NONCE_SIZE :]
        try:
            compressed = self._cipher.decrypt(nonce, ciphertext, version + place.encode())
            return decompress(version, compressed)
        except (InvalidTag, ValueError, KeyError):
            raise Unreadable from None

    def keyed_hash(self, kind: str, text: str) -> UUID:
        """Returns the hash that replaces `text` in columns, URLs and receipts. It differs for each `kind`."""
        # This makes the same UUID as its own constructor, which takes longer than the hash.
        return msgspec.convert(self.keyed_digest(kind, text), UUID)

    def keyed_digest(self, kind: str, text: str) -> bytes:
        """The same hash as bytes, for where no column needs it."""
        hashed = self._lookup.copy()
        hashed.update(f"{kind}\0{text}".encode())
        return hashed.digest()


def master_vault(master_key: str) -> Vault:
    return Vault(master_key.encode())


@transaction.atomic
def create_data_key(owner_id: UUID) -> None:
    lock("data keys")
    # A process that still has a retired master key must not wrap a new data key in it.
    for existing in DataKey.objects.filter(owner_id=ORGANISATION):
        _unwrap(existing)
    wrapped = _wrap(os.urandom(32), owner_id, settings.MASTER_KEY)
    DataKey.objects.get_or_create(owner_id=owner_id, defaults={"wrapped": wrapped})


@transaction.atomic
def rewrap_data_keys(new_master_key: str) -> None:
    lock("data keys")
    for data_key in DataKey.objects.all():
        data_key.wrapped = _wrap(_unwrap(data_key), data_key.owner_id, new_master_key)
        data_key.save()


def has_data_keys() -> bool:
    """Whether this database holds an installation. It may not have any tables yet."""
    return DataKey._meta.db_table in connection.introspection.table_names() and DataKey.objects.exists()


@cache
def vault_of(owner_id: UUID) -> Vault:
    return Vault(_unwrap(DataKey.objects.get(owner_id=owner_id)))


def wrapped_before_macs() -> bool:
    """Whether a release that put no MAC on its rows wrapped the organisation's key.

    Only the master key can wrap it that way, so nobody can pass a database off as older than it is.
    """
    stored = DataKey.objects.filter(owner_id=ORGANISATION).first()
    return bool(stored and _unwrap_as(stored, _WRAPPING_BEFORE_MACS))


def _wrap(key: bytes, owner_id: UUID, master_key: str) -> bytes:
    return master_vault(master_key).encrypt(key, f"{_WRAPPING}:{owner_id}")


def _unwrap(data_key: DataKey) -> bytes:
    if key := _unwrap_as(data_key, _WRAPPING) or _unwrap_as(data_key, _WRAPPING_BEFORE_MACS):
        return key
    raise ImproperlyConfigured(
        "This is not the master key that the database uses. "
        f"Set NIADRA_MASTER_KEY to the right one, or restore {settings.DATA_DIR / 'master.key'}."
    )


def _unwrap_as(data_key: DataKey, wrapping: str) -> bytes | None:
    try:
        return master_vault(settings.MASTER_KEY).decrypt(data_key.wrapped, f"{wrapping}:{data_key.owner_id}")
    except Unreadable:
        return None

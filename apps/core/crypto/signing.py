from typing import Any
from uuid import UUID

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from apps.core.crypto.vault import ORGANISATION, vault_of


def mac(kind: str, facts: Any) -> UUID:
    """A message authentication code. Stored beside `facts`, it shows that the console itself wrote them."""
    encoded = msgspec.json.encode(facts, order="sorted").decode()
    return vault_of(ORGANISATION).keyed_hash(f"mac of {kind}", encoded)


def sign(statement: bytes) -> str:
    return _private_key().sign(statement).hex()


def public_key() -> str:
    return _private_key().public_key().public_bytes_raw().hex()


def _private_key() -> Ed25519PrivateKey:
    """Derives the key from the organisation's data key, so that it stays the same when the master key
    changes.
    """
    return Ed25519PrivateKey.from_private_bytes(vault_of(ORGANISATION).derive("signing"))

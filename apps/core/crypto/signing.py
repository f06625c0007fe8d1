from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from apps.core.crypto.vault import ORGANISATION, vault_of


def sign(statement: bytes) -> str:
    return _private_key().sign(statement).hex()


def public_key() -> str:
    return _private_key().public_key().public_bytes_raw().hex()


def _private_key() -> Ed25519PrivateKey:
    """From the organisation's data key, so it stays the same when the master key changes."""
    return Ed25519PrivateKey.from_private_bytes(vault_of(ORGANISATION).derive("signing"))

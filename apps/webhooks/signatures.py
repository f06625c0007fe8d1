"""Standard Webhooks signatures."""

import base64
import secrets
from collections.abc import Sequence
from datetime import datetime

from standardwebhooks import Webhook

PREFIX = "whsec_"
# The fewest bytes that the specification allows in a key.
SHORTEST_KEY = 24


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def library_key_of(secret: str) -> bytes:
    """Returns the key that a receiver gets from `Webhook(secret)`, or no bytes if the secret is unreadable.

    That library decodes a secret as base64 even without the prefix, and skips any other characters.
    """
    encoded = secret.removeprefix(PREFIX)
    try:
        if secret.startswith(PREFIX):
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
        return base64.b64decode(encoded + "==")
    except ValueError:
        return b""


def _keys_of(secret: str) -> list[bytes]:
    """Returns the keys to sign with.

    The protocol uses a secret without the prefix as it is, and the libraries decode it. We cannot tell which
    of the two a receiver does, so such a secret gives both keys.
    """
    decoded = library_key_of(secret)
    if secret.startswith(PREFIX):
        return [decoded]
    return [secret.encode(), decoded] if len(decoded) >= SHORTEST_KEY else [secret.encode()]


def signed_headers(
    message_id: str, at: datetime, body: bytes, signing_secrets: Sequence[str]
) -> dict[str, str]:
    keys = (key for secret in signing_secrets for key in _keys_of(secret))
    signatures = (Webhook(key).sign(message_id, at, body.decode()) for key in keys)
    return {
        "content-type": "application/json",
        "user-agent": "niadra-console",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(signatures),
    }

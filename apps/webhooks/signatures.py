"""Standard Webhooks signatures."""

import base64
import secrets
from collections.abc import Sequence
from datetime import datetime

from standardwebhooks import Webhook

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    """Returns the signing key: the base64 after the prefix, or the whole secret if it has no prefix.

    It raises ValueError if the text after the prefix is not base64.
    """
    if not secret.startswith(PREFIX):
        return secret.encode()
    encoded = secret.removeprefix(PREFIX)
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


def signed_headers(
    message_id: str, at: datetime, body: bytes, signing_secrets: Sequence[str]
) -> dict[str, str]:
    signatures = (Webhook(key_of(secret)).sign(message_id, at, body.decode()) for secret in signing_secrets)
    return {
        "content-type": "application/json",
        "user-agent": "niadra-console",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": " ".join(signatures),
    }

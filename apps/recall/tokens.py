"""Subject tokens, which bind an MCP connection to one customer. Nothing is stored: a token is its claims, encrypted."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from apps.conversations.handles import Handle, normalised
from apps.conversations.selectors import Anchor
from apps.core.crypto.vault import Unreadable
from apps.core.errors import Unauthenticated
from apps.recall.navigation import require_navigation
from apps.recall.release import Ask
from apps.spaces.models import Source
from apps.spaces.vocabulary import Verification

HEADER = "Niadra-Subject-Token"
LIFETIME = timedelta(minutes=15)


class SubjectToken(msgspec.Struct):
    token: str
    expires_at: datetime


class _Claims(msgspec.Struct, array_like=True):
    subject: Handle
    place: Anchor | None
    # This is only the level that was asked for. Each read checks again what has been proved.
    verification: Verification
    expires_at: datetime


def mint(ask: Ask) -> SubjectToken:
    require_navigation(ask.reader)
    claims = _Claims(
        normalised(ask.subject, "subject"), ask.place, ask.verification, timezone.now() + LIFETIME
    )
    payload = ask.reader.space.vault.encrypt(msgspec.json.encode(claims), _place(ask.reader))
    return SubjectToken(urlsafe_b64encode(payload).decode(), claims.expires_at)


def ask_in(token: str, reader: Source) -> Ask:
    """A token works only beside a key of the source that asked for it."""
    try:
        data = reader.space.vault.decrypt(urlsafe_b64decode(token), _place(reader))
    except (ValueError, Unreadable):
        raise Unauthenticated(
            f"Send `{HEADER}` with a token that this source got from /v1/subject-tokens."
        ) from None
    claims = msgspec.json.decode(data, type=_Claims)
    if claims.expires_at <= timezone.now():
        raise Unauthenticated("The subject token has expired. Ask /v1/subject-tokens for another.")
    return Ask(reader, claims.subject, claims.place, claims.verification)


def _place(reader: Source) -> str:
    return f"subject token:{reader.id}"

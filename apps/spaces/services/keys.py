import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.audit.uses import LAST_USE_STEP, note_use
from apps.core.crypto.tokens import fingerprint, random_token
from apps.core.errors import Conflict, Forbidden, Invalid, Unauthenticated
from apps.core.text import clean_reason
from apps.core.wire import check_moment
from apps.spaces.models import Key, Source
from apps.spaces.selectors import key_with_fingerprint
from apps.spaces.services.sources import count_refusals, lock_live_source
from apps.spaces.vocabulary import DEFAULT_SCOPES, may_hold

PREFIX = "nia_sk_"
# The codes under which requests with a key that no longer works are counted.
KEY_EXPIRED, KEY_REVOKED = "key_expired", "key_revoked"
DEFAULT_GRACE = timedelta(days=1)
MAX_GRACE = timedelta(days=7)


@dataclass(frozen=True)
class IssuedKey:
    key: Key
    secret: str = field(repr=False)


@transaction.atomic
def issue_key(
    source: Source,
    *,
    scopes: Sequence[str] = (),
    label: str = "",
    expires_at: datetime | None = None,
    actor: Actor,
) -> IssuedKey:
    lock_live_source(source)
    scopes = sorted(set(scopes or DEFAULT_SCOPES.get(source.audience, ())))
    if not scopes:
        raise Invalid("scopes", _("this audience has no default scopes, so name them"))
    _check_scopes(source, scopes)
    check_moment(expires_at, "expires_at")
    if expires_at and expires_at <= timezone.now():
        raise Invalid("expires_at", _("choose a time in the future"))
    issued = _mint(source, scopes, label, expires_at)
    _write_issue_receipt(issued.key, actor)
    return issued


@transaction.atomic
def rotate_key(key: Key, *, grace: timedelta = DEFAULT_GRACE, actor: Actor) -> IssuedKey:
    """Issues a key with the same scopes, label and lifetime. The old one works for at most `grace` more."""
    if not timedelta() <= grace <= MAX_GRACE:
        raise Invalid("grace_seconds", _("choose up to 7 days"))
    source = key.source
    lock_live_source(source)
    old = Key.objects.select_for_update(no_key=True).get(id=key.id)
    if old.revoked_at:
        raise Conflict(_("This key is already revoked."))
    if old.awaits_approval:
        raise Conflict(_("This key still waits for approval. Revoke it and issue another."))
    if old.replaced_by:
        raise Conflict(_("This key was already rotated. Rotate the key that replaced it."))
    _check_scopes(source, old.scopes)

    now = timezone.now()
    issued = _mint(source, old.scopes, old.label, old.expires_at and now + (old.expires_at - old.created_at))
    old.replaced_by = issued.key.id
    if grace:
        old.expires_at = min(now + grace, old.expires_at or now + grace)
    else:
        old.revoked_at = now
    old.save(update_fields=["replaced_by", "expires_at", "revoked_at"])
    _write_issue_receipt(issued.key, actor)
    detail = {
        "source_id": source.id,
        "new_key_id": issued.key.id,
        "grace_seconds": int(grace.total_seconds()),
    }
    write_receipt(source.space_id, "key.rotated", actor=actor, target=f"key:{old.id}", detail=detail)
    return issued


@transaction.atomic
def revoke_key(key: Key, *, reason: str, actor: Actor) -> Receipt:
    reason = clean_reason(reason)
    live = Key.objects.filter(id=key.id, revoked_at=None)
    if not live.update(revoked_at=timezone.now(), revocation_reason=reason):
        raise Conflict(_("This key is already revoked."))
    detail = {"source_id": key.source_id}
    return write_receipt(
        key.source.space_id, "key.revoked", actor=actor, target=f"key:{key.id}", detail=detail, note=reason
    )


def use_key(secret: str) -> Key | None:
    """Returns the active key with this secret, and notes the use of a key that no longer works.

    It is read each time, so a revocation applies at once everywhere. An unknown secret causes no write.
    """
    if not (key := key_with_fingerprint(fingerprint(secret))):
        return None
    now = timezone.now()
    if key.status != "active" or key.source.revoked_at:
        if key.status == "pending":
            raise Unauthenticated("This key waits for a second person to approve it.")
        if not key.last_refused_at or now - key.last_refused_at > LAST_USE_STEP:
            _note_refusal(key, now)
        return None
    note_use(key)
    return key


@transaction.atomic
def _note_refusal(key: Key, now: datetime) -> None:
    # Of the requests that arrive together, only the one that changes the row is counted.
    if Key.objects.filter(id=key.id, last_refused_at=key.last_refused_at).update(last_refused_at=now):
        count_refusals(key.source, [KEY_EXPIRED if key.status == "expired" else KEY_REVOKED])


def _check_scopes(source: Source, scopes: Sequence[str]) -> None:
    if barred := [scope for scope in scopes if not may_hold(source.audience, scope)]:
        raise Forbidden(_("This source's audience cannot hold the scope %(scope)s.") % {"scope": barred[0]})


def _mint(source: Source, scopes: Sequence[str], label: str, expires_at: datetime | None) -> IssuedKey:
    space = source.space
    key_id = random_token(16, string.ascii_lowercase + string.digits)
    environment = "live" if space.is_production else "test"
    secret = f"{PREFIX}{environment}_{space.project.region}_{space.slug}_{key_id}_{random_token()}"
    key = Key.objects.create(
        id=key_id,
        source=source,
        fingerprint=fingerprint(secret),
        label=label,
        scopes=scopes,
        expires_at=expires_at,
    )
    return IssuedKey(key, secret)


def _write_issue_receipt(key: Key, actor: Actor) -> None:
    detail = {"source_id": key.source_id, "scopes": ",".join(key.scopes)}
    write_receipt(key.source.space_id, "key.issued", actor=actor, target=f"key:{key.id}", detail=detail)

"""Keeps a value briefly for one browser, under a name that includes a secret of that browser.

The name is stored only as a keyed hash, and the value is encrypted under a key made from it. So neither the
database nor the master key opens a value, which may be a new key's secret or what somebody typed.
"""

from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.utils import timezone

from apps.core.crypto.vault import ORGANISATION, Vault, vault_of
from apps.core.models import Stash

T = TypeVar("T")

# A browser asks for a form's result within this time, and must not lose it to somebody else's erasure.
_UNTIL_FETCHED = timedelta(seconds=10)


def put(name: str, value: object, lifetime: timedelta, space_id: UUID | None = None) -> None:
    Stash(id=_id(name), space_id=space_id, **_row(name, value, lifetime)).save()


def add(name: str, value: object, lifetime: timedelta) -> bool:
    """Stores the value unless the name is taken. Of two requests that try at once, only one gets True."""
    Stash.objects.filter(id=_id(name), expires_at__lte=timezone.now()).delete()
    return Stash.objects.get_or_create(id=_id(name), defaults=_row(name, value, lifetime))[1]


def get(name: str, kind: type[T]) -> T | None:
    row = Stash.objects.filter(id=_id(name), expires_at__gt=timezone.now()).first()
    return msgspec.msgpack.decode(_vault(name).decrypt(row.payload, "stash"), type=kind) if row else None


def delete(name: str) -> None:
    Stash.objects.filter(id=_id(name)).delete()


def delete_expired() -> None:
    Stash.objects.filter(expires_at__lte=timezone.now()).delete()


def delete_of_space(space_id: UUID) -> None:
    rows, now = Stash.objects.filter(space_id=space_id), timezone.now()
    rows.filter(created_at__lte=now - _UNTIL_FETCHED).delete()
    rows.filter(expires_at__gt=now + _UNTIL_FETCHED).update(expires_at=now + _UNTIL_FETCHED)


def _row(name: str, value: object, lifetime: timedelta) -> dict[str, Any]:
    payload = _vault(name).encrypt(msgspec.msgpack.encode(value), "stash")
    return {"payload": payload, "expires_at": timezone.now() + lifetime}


def _id(name: str) -> UUID:
    return vault_of(ORGANISATION).keyed_hash("stash", name)


def _vault(name: str) -> Vault:
    return Vault(vault_of(ORGANISATION).derive(f"stash/{name}"))

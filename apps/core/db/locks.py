"""Locks that last until the transaction ends. They do nothing on SQLite, which runs one writer at a time.

To avoid deadlocks, take them in this order: the space's content lock, then rows, then the space's ledger
lock.
"""

import time
from hashlib import blake2b
from uuid import UUID

from django.db import connection

from apps.core.db import round_trips

_POLL_SECONDS = 0.02
# PostgreSQL lists an advisory lock's number in two halves.
_HOLDERS = """
    SELECT virtualtransaction FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND pid <> pg_backend_pid()
        AND (classid::bigint << 32 | objid::bigint) = %s
"""


def lock(name: str, *, shared: bool = False) -> None:
    assert connection.in_atomic_block, "a lock outside a transaction would end at once"
    if connection.vendor == "postgresql":
        round_trips.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [_number(name)])


def _number(name: str) -> int:
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)


def lock_content(space_id: UUID, *, shared: bool = False) -> None:
    """Locks a space's turns and messages.

    Code that adds or keeps them takes it shared. Deleting, placing a hold and closing a day take it
    exclusively.
    """
    lock(f"content:{space_id}", shared=shared)


def outwait_content_lock(space_id: UUID) -> None:
    """Returns once the transactions that now hold the content lock have ended.

    Taking the lock would do the same, but every later request would have to wait as well.
    """
    if connection.vendor != "postgresql":
        return
    number = _number(f"content:{space_id}")
    holders = set(round_trips.query(_HOLDERS, [number]))
    while holders:
        time.sleep(_POLL_SECONDS)
        holders &= set(round_trips.query(_HOLDERS, [number]))


def lock_ledger(owner_id: UUID) -> None:
    """Makes receipts and feed events commit in the order of their numbers."""
    lock(f"ledger:{owner_id}")

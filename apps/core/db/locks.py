"""Locks that last until the transaction ends. They do nothing on SQLite, which runs one writer at a time.

To avoid deadlocks, take them in this order: the space's content lock, then rows, then the space's ledger
lock.
"""

from hashlib import blake2b
from uuid import UUID

from django.db import connection

from apps.core.db import round_trips


def lock(name: str, *, shared: bool = False) -> None:
    assert connection.in_atomic_block, "a lock outside a transaction would end at once"
    if connection.vendor == "postgresql":
        number = int.from_bytes(blake2b(name.encode(), digest_size=8).digest(), signed=True)
        round_trips.execute(f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(%s)", [number])


def lock_content(space_id: UUID, *, shared: bool = False) -> None:
    """Locks a space's turns and messages.

    Code that adds or keeps them takes it shared. Deleting, placing a hold and closing a day take it
    exclusively.
    """
    lock(f"content:{space_id}", shared=shared)


def lock_ledger(owner_id: UUID) -> None:
    """Makes receipts and feed events commit in the order of their numbers."""
    lock(f"ledger:{owner_id}")

"""A restore has two steps: it fills the tables, then applies again the erasures made since the backup.

The first step commits the list of erasures with the data. If the restore is stopped between the steps, the
second can still be finished from that list.
"""

from pathlib import Path

from django.core.cache import cache
from django.core.management import call_command
from django.db import transaction

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION, has_data_keys
from apps.core.errors import Conflict, Unavailable
from apps.operations.backup import erasure_journal, tables
from apps.operations.backup.erasure_journal import Entries
from apps.privacy.erasure import reapply_erasures

# The list is kept in the cache table, because that table is the same whichever release made the backup.
_NOTE = "restore:erasures"


def begin(path: Path, erasures: Entries) -> bool:
    """Fills the tables, or returns False if an earlier restore did. The caller then runs the newer
    migrations.
    """
    call_command("createcachetable", verbosity=0)
    if (noted := cache.get(_NOTE)) is not None:
        _note(erasure_journal.merge(noted, erasures))
        return False
    if has_data_keys():
        raise Conflict("This database is in use. Restore into an empty one, or with a new NIADRA_DATA_DIR.")
    with tables.filled_from(path):
        _note(erasures)
    return True


def finish(*, actor: Actor) -> int:
    """Returns how many erasures it applied again. With no restore under way, it does nothing."""
    if (erasures := cache.get(_NOTE)) is None:
        return 0
    reapplied = reapply_erasures(erasures, actor)
    with transaction.atomic():
        if cache.delete(_NOTE):
            write_receipt(ORGANISATION, "backup.restored", actor=actor, target="organisation")
    return reapplied


def _note(erasures: Entries) -> None:
    cache.set(_NOTE, erasures, timeout=None)
    # Django's database cache does not report a failed write, so we read the list back.
    if cache.get(_NOTE) != erasures:
        raise Unavailable("The database did not take the list of erasures. Run this again.")

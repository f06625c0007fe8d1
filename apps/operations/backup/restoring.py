"""A restore has two steps: it fills the tables, then applies again the erasures made since the backup.

The first step commits the list of erasures with the data. If the restore is stopped between the steps, the
second can still be finished from that list.
"""

from pathlib import Path

from django.db import transaction

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION, has_data_keys
from apps.core.errors import Conflict
from apps.operations.backup import erasure_journal, pending_erasures, tables
from apps.operations.backup.erasure_journal import Entries
from apps.privacy.erasure import reapply_erasures


def begin(path: Path, erasures: Entries) -> bool:
    """Fills the tables, or returns False if an earlier restore did. The caller then runs the newer
    migrations.
    """
    if (noted := pending_erasures.read()) is not None:
        pending_erasures.write(erasure_journal.merge(noted, erasures))
        return False
    if has_data_keys():
        raise Conflict("This database is in use. Restore into an empty one, or with a new NIADRA_DATA_DIR.")
    with tables.filled_from(path):
        pending_erasures.write(erasures)
    return True


def finish(*, actor: Actor) -> int:
    """Returns how many erasures it applied again. With no restore under way, it does nothing."""
    if (erasures := pending_erasures.read()) is None:
        return 0
    reapplied = reapply_erasures(erasures, actor)
    with transaction.atomic():
        if pending_erasures.clear():
            write_receipt(ORGANISATION, "backup.restored", actor=actor, target="organisation")
    return reapplied

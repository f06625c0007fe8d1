"""Changes the master key. Only the data keys are encrypted again, so payloads and signatures stay as they
are.
"""

from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION, rewrap_data_keys
from apps.core.errors import Invalid
from apps.core.files import sync_folder
from niadra_console.environment import MIN_MASTER_KEY_LENGTH, new_master_key, write_master_key


@transaction.atomic
def rotate_to(new_key: str, *, actor: Actor) -> None:
    if len(new_key) < MIN_MASTER_KEY_LENGTH or new_key == settings.MASTER_KEY:
        raise Invalid(
            "NIADRA_NEW_MASTER_KEY",
            f"needs at least {MIN_MASTER_KEY_LENGTH} random characters, and must be new",
        )
    rewrap_data_keys(new_key)
    write_receipt(ORGANISATION, "master_key.rotated", actor=actor, target="organisation")


def rotate_key_file(*, actor: Actor) -> Path:
    """Replaces master.key, and returns the file that now holds the old key, which older backups still need."""
    current: Path = settings.DATA_DIR / "master.key"
    stamp = f"{timezone.now():%Y%m%dT%H%M%S.%f}"
    new, retired = (current.with_name(f"master.key.{name}-{stamp}") for name in ("new", "retired"))
    key = new_master_key()
    # Both keys are written to disk before the database changes, so that a crash cannot lose a key that the
    # data or a backup needs.
    write_master_key(new, key)
    write_master_key(retired, settings.MASTER_KEY)
    rotate_to(key, actor=actor)
    new.replace(current)
    sync_folder(current.parent)
    return retired

"""Keeps the erasures outside the database, so that restoring an older backup does not undo them."""

from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Count, Max

from apps.core import wire
from apps.core.files import durable_file
from apps.privacy.erasure import export_erasures
from apps.privacy.models import Erasure

NAME = "erasures.json"

_written: dict[Path, object] = {}


def read(path: Path) -> list[dict[str, Any]]:
    return wire.decode(path.read_bytes(), list[dict[str, Any]], str(path))


def update() -> None:
    """Only ever adds: after a restore the database knows fewer erasures than the journal."""
    path = settings.DATA_DIR / NAME
    state = Erasure.objects.aggregate(Count("id"), Count("due_at"), Max("completed_at"))
    if _written.get(path) == state:
        return
    entries = {
        entry["request_id"]: entry for entry in (*(read(path) if path.exists() else ()), *export_erasures())
    }
    with durable_file(path, replace=True) as file:
        file.write(msgspec.json.encode(list(entries.values())))
    _written[path] = state

"""Keeps the erasures outside the database, so that restoring an older backup does not undo them."""

import logging
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.db.models import Count, Max
from django.utils import timezone

from apps.core.errors import Invalid
from apps.core.files import durable_file
from apps.privacy.erasure.restoring import check_exported, export_erasures
from apps.privacy.models import Erasure

logger = logging.getLogger(__name__)

NAME = "erasures.json"

Entries = list[dict[str, Any]]

_written: dict[Path, object] = {}


def read(path: Path) -> Entries:
    try:
        entries = msgspec.json.decode(path.read_bytes(), type=Entries)
        check_exported(entries)
    except (msgspec.DecodeError, UnicodeError, Invalid) as error:
        raise Invalid("", f"{path} is not a journal of erasures, or is damaged: {error}") from None
    return entries


def merge(*journals: Entries) -> Entries:
    """Keeps the latest entry for each erasure. An erasure only gains keys, so that is the entry with the
    most.
    """
    merged: dict[str, dict[str, Any]] = {}
    for entries in journals:
        for entry in entries:
            if len(entry["keys"]) >= len(merged.get(entry["request_id"], entry)["keys"]):
                merged[entry["request_id"]] = entry
    return list(merged.values())


def update() -> None:
    """Adds new erasures to the journal. It never removes one, since a restored database may lack some."""
    path = settings.DATA_DIR / NAME
    state = Erasure.objects.aggregate(Count("id"), Count("due_at"), Max("completed_at"))
    if _written.get(path) == state and path.exists():
        return
    entries = merge(_read_or_set_aside(path), export_erasures())
    with durable_file(path, replace=True) as file:
        file.write(msgspec.json.encode(entries))
    _written[path] = state


def _read_or_set_aside(path: Path) -> Entries:
    try:
        return read(path) if path.exists() else []
    except Invalid:
        aside = path.rename(path.with_name(f"{NAME}.unreadable-{timezone.now():%Y%m%dT%H%M%S}"))
        logger.error(
            "The journal of erasures would not open. It is now %s, and a new one begins.", aside.name
        )
        return []

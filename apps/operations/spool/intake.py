"""Takes turns as usual, or into the spool when the database fails."""

import logging

from django.utils import timezone

from apps.core.errors import ItemError, Unavailable
from apps.operations.spool import folder
from apps.operations.spool.batches import Batch, seal_batch
from apps.operations.spool.draining import DATABASE_DOWN, drainer
from apps.spaces.models import Key
from apps.turns.ingest.intake import Prepared, TurnsResult, read_batch, store_batch

logger = logging.getLogger(__name__)


def take_or_spool(key: Key, body: bytes, *, verified: bool) -> TurnsResult:
    """Records of a key that could not be `verified` always wait in the spool, whose draining checks it."""
    received_at = timezone.now()
    prepared, errors = read_batch(key.source, body)
    if verified:
        try:
            return store_batch(key.source, prepared, errors)
        except DATABASE_DOWN:
            logger.exception("The database failed while it was storing turns.")
    _require_no_values(prepared, errors)
    frames = [(turn.record.turn_id, turn.body.frame) for turn in prepared]
    batch = Batch(key.id, received_at, frames, [error.code for error in errors])
    folder.append(seal_batch(key.source.space_id, batch))
    drainer.start()
    distinct = len(dict(frames))
    return TurnsResult(distinct, len(frames) - distinct, errors)


def _require_no_values(prepared: list[Prepared], errors: list[ItemError]) -> None:
    """The whole batch waits: the SDK drops a record that has an item error, and keeps a batch that has a 503."""
    # One refused mode turns an SDK to digests for good, so it is not given from a remembered setting.
    refused = any(error.code == "content_mode_refused" for error in errors)
    if refused or any(turn.record.content_mode == "stored" for turn in prepared):
        raise Unavailable(
            "The database is down, and only `pointer` and `hash_only` records are taken. Try again.",
            retry_after=2,
        )

"""Takes turns as usual, or into the spool when the database fails."""

import logging

from django.utils import timezone

from apps.core.db.round_trips import confirm_assumed
from apps.core.errors import ItemError, Unavailable
from apps.operations.spool import folder
from apps.operations.spool.batches import Batch, encrypt_batch
from apps.operations.spool.draining import DATABASE_DOWN, drainer
from apps.spaces.models import Key
from apps.turns.ingest.intake import Prepared, TurnsResult, read_batch, store_batch

logger = logging.getLogger(__name__)


def take_or_spool(key: Key, body: bytes, *, verified: bool) -> TurnsResult:
    """Stores a batch of turns, or spools it if the database is down.

    If the key could not be `verified`, the batch is always spooled, and the key is checked when it is
    drained.
    """
    received_at = timezone.now()
    prepared, errors = read_batch(key.source, body)
    if verified:
        try:
            return store_batch(key.source, prepared, errors)
        except DATABASE_DOWN:
            confirm_assumed()
            logger.exception("The database failed while it was storing turns.")
    _require_no_values(prepared, errors)
    frames = [(turn.record.turn_id, turn.body.frame) for turn in prepared]
    batch = Batch(key.id, received_at, frames, [error.code for error in errors])
    folder.append(encrypt_batch(key.source.space_id, batch))
    drainer.start()
    distinct = len(dict(frames))
    return TurnsResult(distinct, len(frames) - distinct, errors)


def _require_no_values(prepared: list[Prepared], errors: list[ItemError]) -> None:
    """Refuses the whole batch with 503 if any record has values, since those are never spooled.

    The SDK keeps and retries a batch that got a 503, but it drops a record that got an item error.
    """
    # After one `content_mode_refused` the SDK sends only digests until it restarts. The setting that we
    # remember may be out of date, so we answer 503 instead.
    refused = any(error.code == "content_mode_refused" for error in errors)
    if refused or any(turn.record.content_mode == "stored" for turn in prepared):
        raise Unavailable(
            "The database is down, and only `pointer` and `hash_only` records are taken. Try again.",
            retry_after=2,
        )

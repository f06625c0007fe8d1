"""Moves the spool into the database. Web processes do it, since the jobs may run on another machine."""

import logging
import os
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from django.db import InterfaceError, OperationalError, connection

from apps.core.crypto.vault import Unreadable
from apps.operations.spool import folder
from apps.operations.spool.batches import Batch, decrypt_batch
from apps.spaces.models import Key
from apps.spaces.services.sources import count_refusals
from apps.turns.ingest.intake import prepare, store_or_replace
from apps.turns.records.frames import open_frame

logger = logging.getLogger(__name__)

DATABASE_DOWN = (OperationalError, InterfaceError)
RETRY_SECONDS = 1


def drain() -> None:
    """Stores the waiting files, and deletes each one only after its turns are committed.

    After a crash between those two steps the turns are stored again, and intake recognises them as
    duplicates.
    """
    with folder.drain_lock() as ours:
        if not ours:
            return
        for file in folder.waiting():
            try:
                _drain_file(file)
            except DATABASE_DOWN:
                raise
            except Exception:
                logger.exception("The spool file %s could not be stored, and will be tried again.", file.name)
        folder.recount()


def _drain_file(file: Path) -> None:
    try:
        discarded = _store(decrypt_batch(file.read_bytes()))
    except (Unreadable, Key.DoesNotExist):
        logger.error("The spool file %s is damaged or from another database, and was set aside.", file.name)
        folder.set_aside(file)
    else:
        folder.remove(file, discarded=discarded)


def _store(batch: Batch) -> int:
    """Returns how many turns it discarded."""
    key = Key.objects.select_related("source__space").get(id=batch.key_id)
    source, space = key.source, key.source.space
    if _had_ended(key, batch.received_at):
        discards = ["spooled_after_revocation"] * len(batch.frames)
    else:
        prepared = [prepare(source, open_frame(space.vault, *frame), {}) for frame in batch.frames]
        discards = ["spooled_and_erased"] * len(store_or_replace(space, prepared).discarded)
    count_refusals(source, batch.refusals + discards)
    return len(discards)


def _had_ended(key: Key, moment: datetime) -> bool:
    """Says whether the key was revoked or expired at `moment`. A rotated key expires when its grace ends."""
    return any(end and end <= moment for end in (key.revoked_at, key.source.revoked_at, key.expires_at))


class Drainer:
    """A thread that runs only while files are waiting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = False
        self._resumed_in: int | None = None

    def resume(self, **_: Any) -> None:
        """Starts draining the files that an earlier process left. It checks only once in each process."""
        if self._resumed_in != os.getpid():
            self._resumed_in = os.getpid()
            if folder.has_waiting():
                self.start()

    def start(self) -> None:
        with self._lock:
            if not self._running:
                threading.Thread(target=self._run, name="spool", daemon=True).start()
                self._running = True

    def _run(self) -> None:
        logger.warning("Turns are waiting in the spool.")
        while self._has_work():
            time.sleep(RETRY_SECONDS)
            try:
                connection.ensure_connection()
                drain()
            except DATABASE_DOWN:
                pass
            except Exception:
                logger.exception("The spool could not be drained.")
            finally:
                connection.close()
        logger.info("The spool is empty.")

    def _has_work(self) -> bool:
        # Without the lock, a file that was written just as this thread ended would not start a new thread.
        with self._lock:
            self._running = folder.has_waiting()
            return self._running


drainer = Drainer()

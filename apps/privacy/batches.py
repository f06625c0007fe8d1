"""How long jobs share a space with intake: look for rows with no lock, then act on a few under it."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.chunks import in_chunks
from apps.core.db.locks import lock_content
from apps.privacy.models import Request

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Request)

BATCH = 1000
# PostgreSQL may answer a condition on kept turns by reading every turn, so one query finds many batches.
BATCHES_AT_ONCE = 50
RETRY_AFTER = timedelta(minutes=1)


def candidates(rows: QuerySet[Any], column: str, size: int = 0) -> Iterator[list[Any]]:
    """Batches of ids in the order of an indexed column. Each query starts where the last one ended."""
    size = size or BATCH
    most = size * BATCHES_AT_ONCE
    ordered = rows.order_by(column, "id").values_list(column, "id")
    page = list(ordered[:most])
    while page:
        yield from in_chunks((row_id for _value, row_id in page), size)
        if len(page) < most:
            return
        value, row_id = page[-1]
        past = Q(**{f"{column}__gte": value}) & (Q(**{f"{column}__gt": value}) | Q(id__gt=row_id))
        page = list(ordered.filter(past)[:most])


@contextmanager
def locked_batch(space_id: UUID) -> Iterator[None]:
    """One batch. Nothing is added, promoted or held while it runs, so check its candidates again inside."""
    with transaction.atomic():
        lock_content(space_id)
        started = time.monotonic()
        yield
    if connection.vendor == "sqlite":
        # Its writers poll instead of queueing, so without a gap intake would rarely get a turn.
        time.sleep(min((time.monotonic() - started) / 3, 0.1))


def work_through(requests: QuerySet[R], work: Callable[[R], None]) -> None:
    """Runs those that are due, oldest first. One that fails is tried again later, and holds up no other."""
    for request in requests.filter(due_at__lte=timezone.now()).select_related("space").order_by("due_at"):
        try:
            work(request)
        except Exception:
            logger.exception("%s failed, and will be tried again.", request)
            unfinished = requests.filter(id=request.id, due_at__isnull=False)
            unfinished.update(status=Request.Status.FAILED, due_at=timezone.now() + RETRY_AFTER)


def empty_write_ahead_log() -> None:
    """Until then, SQLite's log still holds the deleted rows."""

    def checkpoint() -> None:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    if connection.vendor == "sqlite":
        transaction.on_commit(checkpoint)

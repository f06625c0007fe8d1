"""Deletes what has expired, in short transactions so that intake goes on and a hold placed meanwhile wins."""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.audit.actors import Actor, system
from apps.audit.services import write_receipt
from apps.conversations.models import ERASURE_MEMORY, Conversation, Message
from apps.core.locks import lock_content
from apps.spaces.models import Space
from apps.turns import retention
from apps.turns.models import Turn
from apps.turns.removal import delete_turns

BATCH = 1000


def sweep_all(*, actor: Actor) -> dict[str, Counter[str]]:
    """What it deleted, by space."""
    deleted = {space.slug: sweep(space, actor=actor) for space in Space.objects.order_by("slug")}
    if any(counts.total() for counts in deleted.values()):
        transaction.on_commit(_empty_write_ahead_log)
    return deleted


def _empty_write_ahead_log() -> None:
    """Until then, SQLite's log still holds the deleted rows."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def sweep(space: Space, *, actor: Actor) -> Counter[str]:
    deleted: Counter[str] = Counter()
    steps: dict[str, Callable[[Space], int]] = {
        "turns": _delete_turns,
        "messages": _delete_messages,
        "conversations": _delete_conversations,
    }
    for name, step in steps.items():
        while True:
            with transaction.atomic():
                lock_content(space.id)
                # Read again each time: a retention that was just made longer must count.
                count = step(Space.objects.get(id=space.id))
                if count:
                    write_receipt(
                        space.id, "retention.swept", actor=actor, target=name, detail={"deleted": count}
                    )
            deleted[name] += count
            if count < BATCH:
                break
    _end_lapsed_promotions(space)
    return deleted


def _delete_turns(space: Space) -> int:
    ids: list[int] = []
    for tier in retention.expired_turns(space, space.recording):
        ids += tier.values_list("id", flat=True)[: BATCH - len(ids)]
    return delete_turns(space, ids, cause="retention", actor=system("retention"))


def _delete_messages(space: Space) -> int:
    ids = list(retention.expired_messages(space).values_list("id", flat=True)[:BATCH])
    return Message.objects.filter(id__in=ids).delete()[0]


def _delete_conversations(space: Space) -> int:
    """Those with nothing left, together with their handles."""
    empty = space.conversations.filter(held=False).exclude(erased_at__gt=timezone.now() - ERASURE_MEMORY)
    for model in (Turn, Message):
        for column in ("conversation_id", "task_id"):
            empty = empty.filter(~Exists(model.objects.filter(Q((column, OuterRef("id"))))))
    ids = list(empty.values_list("id", flat=True)[:BATCH])
    Conversation.objects.filter(id__in=ids).delete()
    return len(ids)


def _end_lapsed_promotions(space: Space) -> None:
    lapsed = timezone.now() - timedelta(days=space.recording.kept_days)
    space.conversations.filter(keeps_later_turns=True, promoted_at__lte=lapsed).update(
        keeps_later_turns=False
    )

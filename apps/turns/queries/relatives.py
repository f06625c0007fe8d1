"""How conversations and tasks overlap: a turn or a message can belong to one of each."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to
from apps.core.chunks import in_chunks
from apps.turns.models import Turn


def with_relatives(keys: Iterable[UUID]) -> set[UUID]:
    """These conversations and tasks, and the others that share a turn or a message with them."""
    found = set(keys)
    for chunk in in_chunks(list(found)):
        found |= owners_of(
            Turn.objects.filter(belonging_to(chunk)), Message.objects.filter(belonging_to(chunk))
        )
    return found


def owners_of(*tables: QuerySet[Turn] | QuerySet[Message]) -> set[UUID]:
    """The conversations and tasks that these turns and messages belong to."""
    first, *others = (rows.order_by().values_list("conversation_id", "task_id").distinct() for rows in tables)
    return {key for pair in first.union(*others) for key in pair if key}

"""How conversations and tasks overlap: a turn or a message can belong to one of each."""

from collections.abc import Iterable
from uuid import UUID

from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to
from apps.core.chunks import in_chunks
from apps.turns.models import Turn


def with_relatives(keys: Iterable[UUID]) -> set[UUID]:
    """These conversations and tasks, and the others that share a turn or a message with them."""
    found = set(keys)
    for chunk in in_chunks(list(found)):
        turns, messages = (
            model.objects.filter(belonging_to(chunk)).values_list("conversation_id", "task_id")
            for model in (Turn, Message)
        )
        found.update(key for pair in turns.union(messages) for key in pair if key)
    return found

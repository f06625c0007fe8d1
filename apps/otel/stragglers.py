"""Removes the rest of a trace when one of its spans names a conversation that was erased."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from apps.audit.actors import system
from apps.conversations.marks import mark_erased
from apps.conversations.models import Conversation, HandleLink, Message
from apps.conversations.selectors import Anchor, is_held, is_straggler, marked_conversations, task_key
from apps.conversations.services import ensure_conversations
from apps.conversations.storage import delete_messages
from apps.core.db.locks import lock_content
from apps.spaces.models import Source
from apps.turns.ingest.preparation import Prepared
from apps.turns.storage.removal import delete_turns


@transaction.atomic
def erase_traces(source: Source, discarded: Sequence[tuple[str, Prepared]]) -> None:
    """Takes (task, turn) pairs and marks each task as erased.

    Spans that name no conversation are stored under their trace's task, so this reaches them too.
    """
    space, now = source.space, timezone.now()
    lock_content(space.id)
    marked = marked_conversations(turn.anchor for _task, turn in discarded)
    erased: dict[datetime, set[UUID]] = defaultdict(set)
    for task_id, turn in discarded:
        if is_straggler(turn.anchor, marked, turn.record.started_at, now):
            erased[marked[turn.anchor.key].erased_at or now].add(task_key(space, task_id))
    for moment, keys in erased.items():
        ensure_conversations(space, (Anchor(key, Conversation.Kind.TASK) for key in keys))
        mark_erased(space, keys, moment)

    tasks = space.conversations.filter(id__in=set().union(*erased.values()), held=False)
    turn_ids = [turn.record.turn_id for _task, turn in discarded]
    rows = space.turns.filter(turn_id__in=turn_ids, cohort__source=source).exclude(is_held(space))
    messages = Message.objects.filter(conversation__in=tasks, source=source)
    delete_messages(space, messages, cause="erasure", actor=system("intake"))
    HandleLink.objects.filter(conversation__in=tasks).delete()
    delete_turns(space, list(rows.values_list("id", flat=True)), cause="erasure", actor=system("intake"))

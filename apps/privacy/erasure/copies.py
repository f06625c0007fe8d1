"""What else tells of an erased turn or conversation: handles, notes, feed events and repeated answers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.conversations.handles import handle_key
from apps.conversations.intake import handles_of
from apps.conversations.items import StoredItem
from apps.conversations.models import Alias, Conversation, HandleLink, Message
from apps.conversations.selectors import belonging_to, open_message
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.core.damage import readable
from apps.privacy.models import Erasure
from apps.privacy.notes import delete_notes
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.removal import cascading_from
from apps.webhooks.models import Event

_QUOTED_ID = re.compile(r'"([A-Za-z0-9._-]{1,64})(?=")')
_OPENED_AT_ONCE = 100

# A conversation or task, and a handle that was seen in it.
Link = tuple[UUID, UUID]


@dataclass(frozen=True)
class TurnCopies:
    """For each copy, by its id, the turns that it names."""

    events: dict[Any, set[str]]
    answers: dict[Any, set[str]]
    notes: dict[Any, set[str]]


def find_turn_copies(space: Space, turns: QuerySet[Turn]) -> TurnCopies:
    """No index leads to these, so they are looked for before the lock is taken."""
    turn_ids = set(turns.values_list("turn_id", flat=True))
    flagged = space.events.filter(type="turn.flagged").annotate(turn=Cast(KT("data__turn_id"), TextField()))
    promotions = Receipt.objects.filter(chain_id=space.id, action="turns.promoted", target="turns")
    promotions = promotions.exclude(note_digest="")
    answers = {}
    for answer in space.answers.iterator():
        # A damaged row must not stop an erasure.
        with suppress(Unreadable):
            answers[answer.id] = turn_ids.intersection(_QUOTED_ID.findall(answer.body().decode()))
    return TurnCopies(
        {event_id: {turn} for event_id, turn in flagged.filter(turn__in=turn_ids).values_list("id", "turn")},
        answers,
        {
            receipt_id: turn_ids.intersection(named)
            for receipt_id, named in promotions.values_list("receipt_id", "item_ids")
        },
    )


def delete_turn_copies(space: Space, found: TurnCopies, turn_ids: set[str], *, actor: Actor) -> Counter[str]:
    def naming(copies: dict[Any, set[str]]) -> list[Any]:
        return [copy_id for copy_id, named in copies.items() if not named.isdisjoint(turn_ids)]

    space.answers.filter(id__in=naming(found.answers)).delete()
    events = Event.objects.filter(id__in=naming(found.events)).delete()[1].get(Event._meta.label, 0)
    return Counter(
        notifications=events, notes=delete_notes(space, Q(receipt_id__in=naming(found.notes)), actor=actor)
    )


def clear_conversations(
    space: Space, keys: Collection[UUID], until: datetime, *, actor: Actor
) -> Counter[str]:
    """Removes all that was noted on them by then. Their keyed hashes stay: stragglers are known by those."""
    for relation in cascading_from(Conversation):
        model = relation.related_model
        if model not in (HandleLink, Alias):
            dated = {"created_at__lte": until} if hasattr(model, "created_at") else {}
            model.objects.filter(Q((f"{relation.field.name}__in", keys)), **dated).delete()
    promoted = Conversation.objects.filter(id__in=keys, promoted_at__lte=until)
    promoted.update(promoted_at=None, keeps_later_turns=False)
    Conversation.objects.filter(id__in=keys, complaint_at__lte=until).update(complaint_at=None)
    _blank_holds(space, keys, until)
    # Negated, so that the database reads by conversation and not by time.
    notes = delete_notes(space, Q(conversation_key__in=keys) & ~Q(at__gt=until), actor=actor)
    return Counter(handles=delete_handles(space, keys), notes=notes)


def clear_target(erasure: Erasure, *, actor: Actor) -> Counter[str]:
    """What holds on the target said of it, once none is active."""
    _blank_holds(erasure.space, [erasure.target_key], timezone.now())
    # By id, since a hold that an earlier release placed may name another spelling in its receipts.
    hold_ids = erasure.space.legal_holds.filter(target_key=erasure.target_key).values_list("id", flat=True)
    of_holds = Q(
        action__in=("legal_hold.created", "legal_hold.released"), detail__hold_id__in=list(map(str, hold_ids))
    )
    return Counter(notes=delete_notes(erasure.space, of_holds, actor=actor))


def _blank_holds(space: Space, keys: Collection[UUID], until: datetime) -> None:
    released = space.legal_holds.filter(target_key__in=keys, released_at__lte=until)
    released.update(target_label="", reason="", release_reason="")


def delete_handles_named(
    space: Space, erased: list[tuple[Message, StoredItem]], *, except_in: Collection[UUID]
) -> int:
    """Unlinks what erased messages told to the conversations and tasks that they were also part of."""
    named = {link for message, item in erased for link in _links_given(space, message, item)}
    return delete_handles(space, {key for key, _handle in named}.difference(except_in), only=named)


def delete_handles(space: Space, keys: Collection[UUID], only: Collection[Link] | None = None) -> int:
    """Keeps the links that a remaining message still gives."""
    links = HandleLink.objects.filter(conversation_id__in=keys, conversation__held=False)
    if only is not None:
        links = links.filter(handle_key__in={handle for _key, handle in only})
    gone = {
        (key, handle): link_id
        for link_id, key, handle in links.values_list("id", "conversation_id", "handle_key")
        if only is None or (key, handle) in only
    }
    remaining = Message.objects.filter(belonging_to({key for key, _handle in gone}))
    for ids in in_chunks(list(remaining.values_list("id", flat=True)), _OPENED_AT_ONCE):
        for message, item in readable(Message.objects.filter(id__in=ids), open_message):
            for link in _links_given(space, message, item):
                gone.pop(link, None)
        if not gone:
            break
    return sum(HandleLink.objects.filter(id__in=chunk).delete()[0] for chunk in in_chunks(gone.values()))


def _links_given(space: Space, message: Message, item: StoredItem) -> Iterable[Link]:
    keys = [key for key in (message.conversation_id, message.task_id) if key]
    return product(keys, [handle_key(space, handle) for handle in handles_of(item)])

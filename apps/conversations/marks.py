"""Marks conversations and handles as held or erased, and passes the marks on as new messages link them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.conversations.customers import all_keys_of, conversations_of
from apps.conversations.identity import LinkKeys
from apps.conversations.models import Conversation, HandleMark, LateLink, Marked
from apps.conversations.selectors import IS_MARKED, Anchor, alias_groups, marked_conversations, with_aliases
from apps.conversations.services import ensure_conversations
from apps.core.chunks import in_chunks
from apps.core.db import bulk
from apps.core.db.compiled import Compiled
from apps.core.db.locks import lock
from apps.core.db.round_trips import Statement
from apps.spaces.models import Space


@dataclass(frozen=True)
class Ties:
    """The conversation, handles and aliases that one item names together."""

    anchor: Anchor
    handles: Collection[LinkKeys]
    alias_keys: Collection[UUID]
    dated: datetime

    @property
    def handle_keys(self) -> list[UUID]:
        return [key for handle in self.handles for key in handle.names]


def mark_held(space: Space, keys: Collection[UUID]) -> None:
    _ensure(space, keys)
    for chunk in in_chunks(keys):
        Conversation.objects.filter(id__in=chunk, held=False).update(held=True)


def hold_customers(space: Space, keys: Collection[UUID]) -> None:
    """Holds the conversations that these customers have now, and marks their handles for those to come."""
    for key in sorted(all_keys_of(keys)):
        HandleMark.objects.update_or_create(id=key, space=space, defaults={"held": True})
    mark_held(space, with_aliases(conversations_of(keys)))


def mark_erased(space: Space, keys: Collection[UUID], moment: datetime) -> None:
    _ensure(space, keys)
    for chunk in in_chunks(keys):
        Conversation.objects.filter(erased_before(moment), id__in=chunk).update(erased_at=moment)


def mark_edited(keys: Collection[UUID]) -> None:
    for chunk in in_chunks(keys):
        Conversation.objects.filter(id__in=chunk).update(edited_at=timezone.now())


def erased_before(moment: datetime) -> Q:
    return Q(erased_at=None) | Q(erased_at__lt=moment)


def spread(space: Space, ties: Sequence[Ties], now: datetime) -> dict[UUID, Conversation]:
    """Passes holds and erasures from handles and aliases to what these items tie them to.

    Returns the items' marked conversations. Needs the space's content lock. It costs one query unless an item
    has an alias, or a handle or conversation that is marked.
    """
    if not ties:
        return {}
    handle_keys, conversation_keys = _keys_of(ties)
    marked = _marked_among(handle_keys, conversation_keys)
    if not marked and not any(tie.alias_keys for tie in ties):
        return {}
    _pass_on(space, ties, HandleMark.objects.in_bulk(handle_keys & {key for (key,) in marked}), now)
    return marked_conversations(tie.anchor for tie in ties)


def query_for_marks(ties: Sequence[Ties]) -> Statement:
    """If this finds nothing and no item has an alias, `spread` has nothing to do."""
    return _marked_among.statement(*_keys_of(ties))


def _keys_of(ties: Sequence[Ties]) -> tuple[set[UUID], set[UUID]]:
    return {key for tie in ties for key in tie.handle_keys}, {key for tie in ties for key in tie.anchor.keys}


@Compiled
def _marked_among(handle_keys: set[UUID], conversation_keys: set[UUID]) -> QuerySet[Any, Any]:
    conversations = Conversation.objects.filter(IS_MARKED, id__in=conversation_keys).values_list("id")
    return HandleMark.objects.filter(id__in=handle_keys).values_list("id").union(conversations, all=True)


def _pass_on(space: Space, ties: Sequence[Ties], handles: dict[UUID, HandleMark], now: datetime) -> None:
    ties = [tie for tie in ties if tie.alias_keys or not handles.keys().isdisjoint(tie.handle_keys)]
    if not ties:
        return
    # Otherwise two batches could each bring half of a chain of links, and neither see the whole.
    lock(f"links:{space.id}")
    _widen_holds(space, ties, {key for key, mark in handles.items() if mark.held})
    groups = alias_groups(
        (key for tie in ties for key in tie.anchor.keys),
        ((alias, tie.anchor.key) for tie in ties for alias in tie.alias_keys),
    )
    rows = Conversation.objects.in_bulk(groups)

    held: set[UUID] = set()
    erased: dict[UUID, tuple[datetime, UUID]] = {}
    # Tasks in which a late item named an erased handle. The erasure marks these itself, since other
    # people may share them.
    tasks: set[tuple[UUID, UUID]] = set()
    for tie in ties:
        group = groups[tie.anchor.key]
        named = [handles[key] for key in tie.handle_keys if key in handles]
        marks: list[Marked] = [*named, *(rows[key] for key in group if key in rows)]
        if any(mark.held for mark in marks):
            held |= group
        if tie.anchor.task_key and any(mark.held for mark in named):
            held |= groups[tie.anchor.task_key]
        if task := tie.anchor.task_key:
            tasks |= {(task, mark.pk) for mark in named if mark.erased_since(tie.dated, now)}
        erasures = [(mark.erased_at, mark.pk) for mark in marks if mark.erased_at and mark.erased_lately(now)]
        for key in group if erasures else ():
            erased[key] = max([*erasures, erased.get(key, erasures[0])])

    held -= {key for key, row in rows.items() if row.held}
    for key, row in rows.items():
        if key in erased and row.erased_at and row.erased_at >= erased[key][0]:
            del erased[key]
    changed = held | erased.keys()
    ensure_conversations(space, (tie.anchor for tie in ties if not changed.isdisjoint(tie.anchor.keys)))
    mark_held(space, held)
    for moment in {moment for moment, _through in erased.values()}:
        mark_erased(space, [key for key in erased if erased[key][0] == moment], moment)
    late = tasks | {(key, through) for key, (_at, through) in erased.items()}
    bulk.insert_new(
        LateLink, [{"space_id": space.id, "key": key, "erased_key": through} for key, through in sorted(late)]
    )


def _widen_holds(space: Space, ties: Sequence[Ties], held: set[UUID]) -> None:
    """When a source first sends a held user id, the same user in that source's spans becomes held too."""
    linked = {handle.customer_key for tie in ties for handle in tie.handles if handle.handle_key in held}
    if newly_held := {key for key in linked if key and key not in held}:
        hold_customers(space, newly_held)


def _ensure(space: Space, keys: Iterable[UUID]) -> None:
    """An alias has no row of its own until something is sent under it."""
    ensure_conversations(space, (Anchor(key, Conversation.Kind.CONVERSATION) for key in keys))

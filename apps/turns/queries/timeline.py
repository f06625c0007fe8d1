"""Reads a conversation: its messages and turns in order, and what they add up to."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Case, Count, Max, Min, Q, QuerySet, When
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.items import Event, StoredItem
from apps.conversations.models import Conversation, Message
from apps.conversations.receipt_links import link_receipt
from apps.conversations.selectors import belonging_to, is_held, open_message, with_aliases
from apps.core.damage import Damage
from apps.core.db.paging import Page, cursor_at, paginate
from apps.core.errors import NotFound
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import OpenTurn
from apps.turns.queries.relatives import with_relatives
from apps.turns.records.frames import open_frame
from apps.turns.storage.retention import (
    CLOCKS,
    expires_at,
    live_messages,
    live_turns,
    message_life,
    promotion_ends,
)

PAGE_SIZE = 50
_TURN_ORDER = ("started_at", "id")
_MESSAGE_ORDER = ("occurred_at", "id")
_MOST_PROMPTING_MESSAGES = 5


@dataclass(frozen=True)
class Summary:
    """The totals of a whole conversation, whichever of its pages is open."""

    # Sums of its turns, a row for each cohort, tier and hold.
    groups: list[dict[str, Any]]
    turns: int
    sub_turns: int
    short_turns: int
    messages: int
    began_at: datetime
    last_seen_at: datetime
    # `first_loss_at` is when the first turn of the short tier expires. Like `short_turns`, it leaves held
    # turns out. `last_loss_at` is when the last turn or message expires, or None while any part is held.
    first_loss_at: datetime | None
    last_loss_at: datetime | None


@dataclass(frozen=True)
class Step:
    """A turn as its conversation shows it."""

    turn: Turn
    agent: str
    tools: list[str]


@dataclass(frozen=True)
class Timeline:
    conversation: Conversation
    # Its key, and those of all its aliases.
    keys: set[UUID]
    summary: Summary
    page: Page[Step | StoredItem]
    # All of its turns, whichever page is open.
    turns: QuerySet[Turn]
    # The names of the rows that this page had to leave out.
    damaged: list[str]


def read_conversation(space: Space, key: UUID, cursor: str = "", *, actor: Actor) -> Timeline:
    keys = with_aliases([key])
    conversations = sorted(space.conversations.filter(id__in=keys), key=lambda found: found.id != key)
    summary = _summarise(space, keys, conversations)
    damage = Damage[Any]()
    page = _entries(space, keys, cursor, damage)
    turn_ids = [entry.turn.turn_id for entry in page.items if isinstance(entry, Step)]
    shown = with_relatives(keys)
    with transaction.atomic():
        receipt = write_receipt(
            space.id,
            "conversation.read",
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            target=f"conversation:{conversations[0].id}",
            conversation_key=conversations[0].id,
            item_ids=turn_ids,
            detail={"turns": len(turn_ids), "messages": len(page.items) - len(turn_ids)},
        )
        link_receipt(receipt, shown)
    return Timeline(
        conversations[0], keys, summary, page, live_turns(space).filter(belonging_to(keys)), damage.names
    )


def exchange_of(
    space: Space, opened: OpenTurn, damage: Damage[Message], *, has_sub_turns: bool = False
) -> list[StoredItem]:
    """The customer's unanswered messages as the turn ended, and the agent's answer.

    The SDK names the messages of the answer. For a turn made from spans, or one that left the answer to a
    sub-turn, they are those sent while it ran. The receipt of the read that gave `opened` covers them.
    """
    turn, record = opened.turn, opened.frame.record
    messages = live_messages(space).filter(belonging_to(with_aliases([turn.conversation_id])))
    own = [space.vault.keyed_hash("message", key) for key in record.output.event_keys]
    earlier = Q(kind="message", occurred_at__lte=record.ended_at or turn.started_at)
    # With no ids the case would become a bare number, which PostgreSQL takes for a column's position.
    own_first = [Case(When(id__in=own, then=0), default=1)] if own else []
    wanted = messages.filter(Q(id__in=own) | earlier).order_by(*own_first, "-occurred_at")
    found = list(wanted[: len(own) + _MOST_PROMPTING_MESSAGES])
    named = [message for message in found if message.id in own]
    items = [item for _message, item in damage.readable(named, open_message)]
    for _message, item in damage.readable(found[len(named) :][:_MOST_PROMPTING_MESSAGES], open_message):
        if isinstance(item, Event) and item.speaker.role == "customer":
            items.append(item)
        elif item.occurred_at < turn.started_at:
            break
        elif (record.fidelity != "gold" or has_sub_turns) and not own and not turn.parent_turn_id:
            items.append(item)
    return sorted(items, key=lambda item: item.occurred_at)


def _entries(space: Space, keys: set[UUID], cursor: str, damage: Damage[Any]) -> Page[Step | StoredItem]:
    """Returns a page of turns and messages merged by time. The cursor holds a position in each of the two
    lists.
    """
    turn_cursor, _dot, message_cursor = cursor.partition(".")
    turns = live_turns(space).filter(belonging_to(keys))
    turns = turns.select_related("body").defer("body__contents").prefetch_related("cohort")
    turn_page = paginate(turns, _TURN_ORDER, turn_cursor, PAGE_SIZE)
    messages = live_messages(space).filter(belonging_to(keys))
    message_page = paginate(messages, _MESSAGE_ORDER, message_cursor, PAGE_SIZE)

    rows: list[Turn | Message] = [*message_page.items, *turn_page.items]
    rows.sort(key=lambda row: row.started_at if isinstance(row, Turn) else row.occurred_at)
    entries = [entry for _row, entry in damage.readable(rows[:PAGE_SIZE], partial(_entry, space))]
    for row in rows[:PAGE_SIZE]:
        if isinstance(row, Turn):
            turn_cursor = cursor_at(row, _TURN_ORDER)
        else:
            message_cursor = cursor_at(row, _MESSAGE_ORDER)
    more = len(rows) > PAGE_SIZE or turn_page.next_cursor or message_page.next_cursor
    return Page(entries, f"{turn_cursor}.{message_cursor}" if more else None)


def _entry(space: Space, row: Turn | Message) -> Step | StoredItem:
    if isinstance(row, Message):
        return open_message(row)
    calls = open_frame(space.vault, row.turn_id, row.body.frame).record.calls
    tools = list(dict.fromkeys(call.label for call in calls if call.kind == "tool"))
    return Step(row, row.cohort.agent, tools)


def _turn_sums(space: Space, keys: set[UUID]) -> list[dict[str, Any]]:
    turns: QuerySet[Any, Any] = live_turns(space).filter(belonging_to(keys))
    shared = ("cohort__agent", "cohort__flag_set", "cohort_id")
    return list(
        turns.values(*shared, short=Q(kept_since=None), held=is_held(space)).annotate(
            turns=Count("id"),
            sub_turns=Count("id", filter=Q(parent_turn_id__gt="")),
            first=Min("started_at"),
            last=Max("started_at"),
            first_arrival=Min("arrived_at"),
            last_arrival=Max("arrived_at"),
            **{f"last_{name}": Max(name) for name in CLOCKS},
        )
    )


def _message_sums(space: Space, keys: set[UUID]) -> list[dict[str, Any]]:
    messages: QuerySet[Any, Any] = live_messages(space).filter(belonging_to(keys))
    return list(
        messages.values(held=is_held(space)).annotate(
            messages=Count("id", filter=Q(kind="message")),
            first=Min("occurred_at"),
            last=Max("occurred_at"),
            last_arrival=Max("arrived_at"),
        )
    )


def _summarise(space: Space, keys: set[UUID], conversations: list[Conversation]) -> Summary:
    groups, said = _turn_sums(space, keys), _message_sums(space, keys)
    if not (conversations and (groups or said)):
        raise NotFound(_("This conversation has expired, or was never recorded."))

    ends = [
        expires_at(
            Turn(arrived_at=row["last_arrival"], **{name: row[f"last_{name}"] for name in CLOCKS}),
            space.recording,
        )
        for row in groups
    ]
    if said:
        ends += [row["last_arrival"] + message_life(space) for row in said]
        for found in conversations:
            ends += promotion_ends(space.recording, found.promoted_at, found.complaint_at)
    spans = groups + said
    short = [row for row in groups if row["short"] and not row["held"]]
    return Summary(
        groups=groups,
        turns=sum(row["turns"] - row["sub_turns"] for row in groups),
        sub_turns=sum(row["sub_turns"] for row in groups),
        short_turns=sum(row["turns"] for row in short),
        messages=sum(row["messages"] for row in said),
        began_at=min(span["first"] for span in spans),
        last_seen_at=max(span["last"] for span in spans),
        first_loss_at=min((row["first_arrival"] + SHORT_TIER for row in short), default=None),
        last_loss_at=None if any(span["held"] for span in spans) else max(ends),
    )

"""Finds the message that best says what a turn or a conversation was about, for a whole list in a few queries."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar
from uuid import UUID

from django.db import connection

from apps.conversations.items import Event
from apps.conversations.models import Message
from apps.conversations.selectors import alias_groups, open_message
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord
from apps.turns.storage.retention import live_messages

K = TypeVar("K", bound=Hashable)

# A greeting or a notice may come before what the customer said.
_MOST_FOLLOWING = 3
_BEGINNING = datetime(1, 1, 2, tzinfo=UTC)
_ONE_MESSAGE = """(SELECT id FROM conversations_message
    WHERE conversation_id = place.column2 AND kind = 'message' AND occurred_at {} place.column3
    ORDER BY occurred_at {} LIMIT 1 OFFSET {})"""
_NEIGHBOURS = ", ".join(
    [
        _ONE_MESSAGE.format("<", "DESC", 0),
        *(_ONE_MESSAGE.format(">=", "ASC", skipped) for skipped in range(_MOST_FOLLOWING)),
    ]
)


class _Place(NamedTuple):
    """A moment in a conversation, which is given by all of its keys."""

    keys: Collection[UUID]
    at: datetime


def words_of_turns(space: Space, records: Mapping[Turn, TurnRecord]) -> dict[Turn, Event | None]:
    """What the customer had just said, or said while the turn ran. Failing that, what the agent answered."""
    groups = alias_groups(turn.conversation_id for turn in records)
    near = _ids_around({turn: _Place(groups[turn.conversation_id], turn.started_at) for turn in records})
    answers = {
        turn: [space.vault.keyed_hash("message", key) for key in record.output.event_keys[:1]]
        for turn, record in records.items()
    }
    events = _events(space, [*near.values(), *answers.values()])
    return {
        turn: _of_turn(record, _in_order(events, near[turn]), _in_order(events, answers[turn]))
        for turn, record in records.items()
    }


def _of_turn(record: TurnRecord, near: list[Event], answers: list[Event]) -> Event | None:
    start, end = record.started_at, record.ended_at or record.started_at
    before = [event for event in near if event.occurred_at < start][-1:]
    during = [event for event in near if start <= event.occurred_at <= end]
    # Nobody spoke to a turn that a timer or an event started.
    asked = _by_customer(before + during) if record.kind in ("message", "action") else None
    return asked or next(iter(answers), None)


def words_of_conversations(space: Space, groups: Mapping[K, Collection[UUID]]) -> dict[K, Event | None]:
    """The customer's first message, or else anyone's. `groups` gives all the keys of each conversation."""
    first = _ids_around({name: _Place(keys, _BEGINNING) for name, keys in groups.items()})
    events = _events(space, first.values())
    said = {name: _in_order(events, first[name]) for name in groups}
    return {name: _by_customer(own) or next(iter(own), None) for name, own in said.items()}


def _by_customer(events: Iterable[Event]) -> Event | None:
    return next((event for event in events if event.speaker.role == "customer"), None)


def _in_order(events: Mapping[UUID, Event], ids: Iterable[UUID]) -> list[Event]:
    return sorted((events[key] for key in ids if key in events), key=lambda event: event.occurred_at)


def _ids_around(places: Mapping[K, _Place]) -> dict[K, list[UUID]]:
    """The ids of the last message before each place and of the first ones after it, each found by one seek."""
    names = list(places)
    found: dict[K, list[UUID]] = defaultdict(list)
    key_field, time_field = Message._meta.pk, Message._meta.get_field("occurred_at")
    rows = [
        (number, key_field.get_db_prep_value(key, connection), time_field.get_db_prep_value(at, connection))
        for number, (keys, at) in enumerate(places.values())
        for key in keys
    ]
    with connection.cursor() as cursor:
        for chunk in in_chunks(rows):
            values = ", ".join(["(%s, %s, %s)"] * len(chunk))
            cells = [cell for row in chunk for cell in row]
            cursor.execute(f"SELECT place.column1, {_NEIGHBOURS} FROM (VALUES {values}) AS place", cells)
            for number, *ids in cursor.fetchall():
                found[names[number]] += [key_field.to_python(one) for one in ids if one]
    return {name: found[name] for name in names}


def _events(space: Space, id_lists: Iterable[Iterable[UUID]]) -> dict[UUID, Event]:
    messages = live_messages(space).in_bulk({key for ids in id_lists for key in ids})
    opened = readable(messages.values(), open_message)
    return {message.id: item for message, item in opened if isinstance(item, Event)}

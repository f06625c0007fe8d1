"""Keeps erased messages from coming back in the history that an agent sends with each model call.

Once a conversation or its customer is erased, a span adds only its new exchange: the customer's latest messages
and the model's output. The rest of its history was either erased, or stored by the span that first had it.

A call may also follow the erasure with no new question, as in a loop of tool calls. So an erasure remembers the
customer's last messages by keyed hashes, and those are left out too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple
from uuid import UUID

from django.utils import timezone

from apps.conversations import erased_keys
from apps.conversations.handles import Handle
from apps.conversations.identity import link_keys
from apps.conversations.items import Event, StoredItem
from apps.conversations.marks import Ties, spread
from apps.conversations.models import ERASURE_MEMORY, Message
from apps.conversations.selectors import anchor_of
from apps.otel.parts import Part
from apps.otel.talk import SPEAKERS, Line, Reader
from apps.otel.threads import Place, Threads, line_key
from apps.spaces.models import Source, Space

# An agent's memory of a conversation can outlast `ERASURE_MEMORY`, which is meant for delayed batches.
HISTORY_MEMORY = timedelta(days=365)


class _Input(NamedTuple):
    """One message that was sent to a model."""

    role: str
    # The key of its `Line`.
    key: str


class ErasedPlaces:
    """The conversations of one request that were erased, or whose customers were."""

    def __init__(self, source: Source, handles_by_place: Mapping[Place, Collection[Handle]]) -> None:
        """Needs the space's content lock, and must run before the turns are stored.

        It marks conversations as erased, and those marks decide what is kept of the turns' prompts.
        """
        self._space, now = source.space, timezone.now()
        handles = {handle for named in handles_by_place.values() for handle in named}
        keys = {handle: link_keys(self._space, handle, source.id_scope) for handle in handles}
        ties = {
            place: Ties(anchor, [keys[handle] for handle in named], [], now)
            for place, named in handles_by_place.items()
            if (anchor := anchor_of(self._space, *place))
        }
        marked = spread(self._space, list(ties.values()), now)
        self._owners = {
            place: [tie.anchor.key, *tie.handle_keys]
            for place, tie in ties.items()
            if erased_keys.was_erased(tie.anchor, marked)
        }

    def __contains__(self, place: Place) -> bool:
        return place in self._owners

    def new_lines(self, place: Place, lines: list[Line]) -> list[Line]:
        if place not in self:
            return lines
        inputs = [
            _Input(line.role, line.key) for line in lines if line.role in SPEAKERS and not line.is_output
        ]
        new = self._new_among(place, inputs)
        return [line for line in lines if line.is_output or line.key in new]

    def delete_history(self, threads: Threads, place: Place, part: Part) -> None:
        """Deletes the history that a span stored before a later one named an erased conversation or customer."""
        stored = threads.inputs_of(place, part)
        new = self._new_among(
            place, [_Input(event.speaker.role, line_key(event)) for _message, event in stored]
        )
        threads.delete([message.id for message, event in stored if line_key(event) not in new])

    def _new_among(self, place: Place, inputs: Sequence[_Input]) -> set[str]:
        """Takes a call's inputs in order, and returns the keys of those that the customer has just said."""
        hashes = {
            one.key: [_question_key(self._space, owner, one.key) for owner in self._owners[place]]
            for one in takewhile(lambda one: one.role == "customer", reversed(inputs))
        }
        erased = erased_keys.among(hashed for own in hashes.values() for hashed in own)
        return {key for key, own in hashes.items() if erased.isdisjoint(own)}


def remember_last_questions(
    space: Space, erased: Iterable[tuple[Message, StoredItem]], target_key: UUID
) -> None:
    """Keeps keyed hashes of the customer's last messages, from among those that an erasure deletes."""
    said = defaultdict(list)
    for message, item in sorted(erased, key=lambda pair: pair[0].occurred_at):
        if isinstance(item, Event) and item.kind == "message":
            said[message.conversation_id].append(item)

    reader, now = Reader(space.vault), timezone.now()
    lately, for_long = dict[UUID, UUID](), dict[UUID, UUID]()
    for conversation, events in said.items():
        for event in _last_questions(events):
            # A message that the SDK sent can come back in a span's history too.
            key = line_key(event) or reader.key("customer", 1, event.text or "")
            lately[_question_key(space, target_key, key)] = conversation
            kept = for_long if line_key(event) and event.conversation_id else lately
            kept[_question_key(space, conversation, key)] = conversation
    erased_keys.remember(lately, now + ERASURE_MEMORY)
    erased_keys.remember(for_long, now + HISTORY_MEMORY)


def _last_questions(events: list[Event]) -> list[Event]:
    """Returns the last unbroken run of the customer's messages."""
    run: list[Event] = []
    for event in reversed(events):
        if event.speaker.role == "customer":
            run.append(event)
        elif run:
            break
    return run


def _question_key(space: Space, owner: UUID, key: str) -> UUID:
    return space.vault.keyed_hash("erased question", f"{owner} {key}")

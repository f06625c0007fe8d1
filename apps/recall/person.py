"""Decides which events are one customer's.

This is stricter than `conversations.identity`. An erasure may take too much, but a read must never give too much:
so an id that merely looks like a phone number or an address is not that number or address here.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from uuid import UUID

from apps.conversations.handles import Handle, handle_key, normalised
from apps.conversations.identity import link_keys, standard
from apps.conversations.intake import handles_of
from apps.conversations.items import Identify
from apps.conversations.parties import is_personal, parties_in
from apps.recall.events import Recorded, handles_seen_in
from apps.spaces.models import Source

# A chain of `identify` items is followed until the customer has this many handles.
MOST_HANDLES = 64


class Person:
    """The customer whom a read is about, with the handles that `identify` has joined to theirs."""

    def __init__(self, subject: Handle, reader: Source) -> None:
        self._space = reader.space
        self._handles = set(_spellings(subject, reader))
        self._looked_up: set[UUID] = set()
        self._verdicts: dict[object, bool | None] = {}

    def new_keys(self) -> set[UUID]:
        """The keys of the handles whose conversations have not been asked for yet."""
        keys = {key for handle in self._handles for key in link_keys(self._space, handle, None).names}
        keys -= self._looked_up
        self._looked_up |= keys
        return keys

    def join(self, identifications: Sequence[Recorded]) -> None:
        """`declared` joins nothing, since it says only that someone claimed a handle."""
        groups = [
            {
                one
                for handle in item.handles
                if is_personal(handle, item.subject_kind)
                for one in _spellings(handle, event.author)
            }
            for event in identifications
            if isinstance(item := event.item, Identify) and item.method != "declared"
        ]
        while wider := next(
            (group for group in groups if group & self._handles and group - self._handles), None
        ):
            if len(self._handles | wider) > MOST_HANDLES:
                return
            self._handles |= wider

    def own_events(self, events: Sequence[Recorded]) -> set[UUID]:
        """The ids of those that name this customer and no other person.

        An event that names nobody, such as a handoff, is theirs if its source named them in that conversation and
        nobody else was ever named there.
        """
        own, nameless = [], []
        for event in events:
            if (verdict := self._is_named_alone(event)) is None:
                nameless.append(event)
            elif verdict:
                own.append(event)
        if nameless:
            named_by = {(event.conversation, event.author.id) for event in own}
            nameless = [event for event in nameless if (event.conversation, event.author.id) in named_by]
            shared = self._shared_among({event.conversation for event in nameless}, own)
            own += [event for event in nameless if event.conversation not in shared]
        return {event.id for event in own}

    def _is_named_alone(self, event: Recorded) -> bool | None:
        """None if the event has no handle at all."""
        parties = tuple((kind, tuple(handles)) for kind, handles in parties_in(event.item) if handles)
        if not parties:
            return None
        key = (id(event.author), parties)
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(parties, event.author)
        return self._verdicts[key]

    def _judge(self, parties: Iterable[tuple[str, Sequence[Handle]]], author: Source) -> bool:
        named = False
        for kind, handles in parties:
            own = [handle for handle in handles if not self._handles.isdisjoint(_spellings(handle, author))]
            named |= bool(own)
            personal = [handle for handle in handles if is_personal(handle, kind)]
            if not (others := [handle for handle in personal if handle not in own]):
                continue
            # A phone beside an e-mail address is taken for one person's. Two phones may be two people.
            spelled = {_spellings(handle, author)[0] for handle in personal}
            kinds = [(handle.type, handle.scope) for handle in spelled]
            if len(others) == len(personal) or any(
                kinds.count((one.type, one.scope)) > 1
                for one in (_spellings(handle, author)[0] for handle in others)
            ):
                return False
        return named

    def _shared_among(self, conversations: set[UUID], own: Iterable[Recorded]) -> set[UUID]:
        """Those in which a handle was seen that none of the customer's own events there has."""
        if not conversations:
            return set()
        listed: dict[UUID, dict[object, Recorded]] = defaultdict(dict)
        for event in own:
            if event.conversation in conversations:
                listed[event.conversation][
                    tuple(tuple(handles) for _kind, handles in parties_in(event.item))
                ] = event
        accounted = {
            (conversation, handle_key(self._space, handle))
            for conversation, examples in listed.items()
            for event in examples.values()
            for handle in handles_of(event.item)
        }
        return {
            conversation
            for conversation, key in handles_seen_in(conversations)
            if (conversation, key) not in accounted and key not in self._looked_up
        }


def _spellings(handle: Handle, sender: Source) -> list[Handle]:
    """The handle in its standard spelling. A user id with no scope is also that id in its sender's spans."""
    sent = normalised(handle, "subject")
    if sent.type == "app_user_id" and not sent.scope:
        return [sent, Handle(sent.type, sent.value, sender.id_scope)]
    return [usual if (usual := standard(sent)).type == sent.type else sent]

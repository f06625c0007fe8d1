"""Decides which events are one customer's.

This is stricter than `conversations.identity`. An erasure may take too much, but a read must never give too much:
so an id that merely looks like a phone number or an address is not that number or address here.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from uuid import UUID

from apps.conversations.handles import Handle, handle_key, normalised
from apps.conversations.identity import link_keys, standard
from apps.conversations.intake import handles_of
from apps.conversations.items import Event, Identify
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

    @property
    def handles(self) -> frozenset[Handle]:
        return frozenset(self._handles)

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

    def mark_own(self, events: Iterable[Recorded]) -> None:
        """Sets `is_own` on the events that name this customer and no other person.

        An event that names nobody, such as a handoff, is theirs if its source named them in that conversation and
        nobody else was ever named there.
        """
        # Most events of a conversation name the same handles, so each group of them is judged once.
        groups: dict[object, list[Recorded]] = defaultdict(list)
        for event in events:
            item, event.is_own = event.item, False
            named = (
                tuple(item.handles)
                if isinstance(item, Event) and not item.subjects
                else repr(parties_in(item))
            )
            groups[event.conversation.int, event.author.id.int, named].append(event)
        own, nameless = [], []
        for group in groups.values():
            if not any(handles for _kind, handles in parties_in(group[0].item)):
                nameless.append(group)
            elif self._is_named_alone(group[0]):
                own.append(group)
        examples = [group[0] for group in own]
        named_by = {(event.conversation, event.author) for event in examples}
        nameless = [group for group in nameless if (group[0].conversation, group[0].author) in named_by]
        shared = self._shared_among({group[0].conversation for group in nameless}, examples)
        for event in chain(*own, *(group for group in nameless if group[0].conversation not in shared)):
            event.is_own = True

    def _is_named_alone(self, event: Recorded) -> bool:
        named = False
        for kind, handles in parties_in(event.item):
            # By the standard spelling of each handle: whether it is the customer's, and whether it is a person's.
            is_own, personal = {}, set()
            for handle in handles:
                spellings = _spellings(handle, event.author)
                is_own[spellings[0]] = not self._handles.isdisjoint(spellings)
                # What someone says as a member of staff is about other customers.
                named |= is_own[spellings[0]] and (handle.subject_kind or kind) != "staff"
                if is_personal(handle, kind):
                    personal.add(spellings[0])
            others = {handle for handle in personal if not is_own[handle]}
            # A phone beside an e-mail address is taken for one person's. Two phones may be two people.
            types = [(handle.type, handle.scope) for handle in personal]
            if others and (
                others == personal or any(types.count((one.type, one.scope)) > 1 for one in others)
            ):
                return False
        return named

    def _shared_among(self, conversations: set[UUID], own: Iterable[Recorded]) -> set[UUID]:
        """Those in which a handle was seen that none of the customer's own events there has."""
        seen = handles_seen_in(conversations) if conversations else []
        if unexplained := {(conversation, key) for conversation, key in seen if key not in self._looked_up}:
            unexplained -= {
                (event.conversation, handle_key(self._space, handle))
                for event in own
                for handle in handles_of(event.item)
            }
        return {conversation for conversation, _key in unexplained}


def _spellings(handle: Handle, sender: Source) -> list[Handle]:
    """The handle in its standard spelling. A user id with no scope is also that id in its sender's spans."""
    sent = normalised(handle, "subject")
    if sent.type == "app_user_id" and not sent.scope:
        return [sent, Handle(sent.type, sent.value, sender.id_scope)]
    return [usual_spelling(sent)]


def usual_spelling(handle: Handle) -> Handle:
    """The standard spelling of a normalised handle, unless that is of another type."""
    return usual if (usual := standard(handle)).type == handle.type else handle

"""Finds an erased handle in other people's turns and messages, and takes it out.

The search index names the rows that may have it, and those are decrypted to be sure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.handles import Handle
from apps.conversations.marks import mark_edited
from apps.conversations.models import Message
from apps.conversations.receipt_links import link_request
from apps.conversations.selectors import is_held, open_message
from apps.conversations.storage import rewrite_messages
from apps.core import wire
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.otel.parts import decode_parts
from apps.privacy.batches import locked_batch
from apps.privacy.erasure import replacements
from apps.privacy.erasure.encodings import readings
from apps.privacy.erasure.index_terms import index_terms
from apps.privacy.erasure.spellings import Spelling, spelling_of
from apps.privacy.exports.removal import delete_packages_copying
from apps.privacy.models import Erasure, Mention
from apps.search.lookup import ids_that_may_have
from apps.search.tables import MESSAGES, READ_AT_ONCE, TURNS, Table
from apps.spaces.models import Space
from apps.turns.ingest.digests import replace_digests
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn
from apps.turns.queries.relatives import owners_of
from apps.turns.records.frames import Frame, open_body
from apps.turns.storage.rewriting import Rewrite, rewrite_turns


def find_mentions() -> None:
    """Searches each space once, with no lock, for all of its erasures that are waiting for a search."""
    waiting = list(Erasure.objects.filter(awaits_search=True).select_related("space"))
    for space in {erasure.space for erasure in waiting}:
        erasures = [erasure for erasure in waiting if erasure.space == space]
        found = list(_search(space, erasures))
        with locked_batch(space.id):
            unsearched = Erasure.objects.filter(
                id__in=[erasure.id for erasure in erasures], awaits_search=True
            )
            ids = set(unsearched.values_list("id", flat=True))
            Mention.objects.bulk_create(
                [mention for mention in found if mention.erasure_id in ids], batch_size=500
            )
            unsearched.update(awaits_search=False, due_at=timezone.now())


@dataclass(frozen=True)
class _Sought:
    erasure: Erasure
    spelling: Spelling
    # The conversations and tasks that the erasure deletes whole.
    own: set[UUID]

    def may_be_in(self, row: Turn | Message) -> bool:
        keys = (row.conversation_id, row.task_id)
        return row.arrived_at <= self.erasure.requested_at and self.own.isdisjoint(keys)


def _search(space: Space, erasures: Sequence[Erasure]) -> Iterator[Mention]:
    everyone = [
        _Sought(
            erasure, sought_by(erasure), set(erasure.reach.filter(shared=False).values_list("key", flat=True))
        )
        for erasure in erasures
    ]
    found = set(_in_turns(space, everyone))
    # After the turns were read, or the second pass could move a handle from one place to the other unseen.
    for sought in everyone:
        turns = Turn.objects.filter(id__in=replacements.rows_that_had(space, sought.spelling))
        found.update((sought.erasure, turn.id) for turn in turns.iterator() if sought.may_be_in(turn))
    yield from (Mention(erasure=erasure, turn_row=row) for erasure, row in found)
    yield from (Mention(erasure=erasure, message_key=key) for erasure, key in _in_messages(space, everyone))


def _in_turns(space: Space, everyone: Sequence[_Sought]) -> Iterator[tuple[Erasure, int]]:
    for hinted in _with_a_hint(space, TURNS, everyone):
        for turn in Turn.objects.filter(id__in=hinted).select_related("body"):
            for sought in hinted[turn.id]:
                if sought.may_be_in(turn) and _erase_from_turn(
                    sought.spelling, *open_body(space.vault, turn)
                ):
                    yield sought.erasure, turn.id


def _in_messages(space: Space, everyone: Sequence[_Sought]) -> Iterator[tuple[Erasure, UUID]]:
    for hinted in _with_a_hint(space, MESSAGES, everyone):
        for message in Message.objects.filter(id__in=hinted):
            for sought in hinted[message.id]:
                if sought.may_be_in(message) and sought.spelling.erase_from(open_message(message)):
                    yield sought.erasure, message.id


def _with_a_hint(
    space: Space, table: Table, everyone: Sequence[_Sought]
) -> Iterator[dict[Any, list[_Sought]]]:
    """The few rows that are worth a closer look, each with the erasures that it may concern."""

    def sought_in(text: bytes) -> list[_Sought]:
        flat = readings(text)
        return [sought for sought in everyone if any(hint in flat for hint in sought.spelling.hints)]

    any_of = [terms for sought in everyone for terms in index_terms(sought.spelling)]
    rows = table.read(space, ids_that_may_have(space, table, any_of))
    hinted = ((row.id, found) for row in rows if row.text and (found := sought_in(row.text)))
    return map(dict, in_chunks(hinted, READ_AT_ONCE))


def _erase_from_turn(spelling: Spelling, frame: Frame, contents: dict[str, Any]) -> bool:
    """Changes both in place, and says whether they had the handle."""
    had_it, calls = False, frame.record.calls
    for key, raw in contents.items():
        value = msgspec.json.decode(raw)
        if (clean := spelling.erase(value)) != value:
            had_it, contents[key] = True, clean
            for call, _old_hash in replace_digests(frame, key, clean):
                frame.original_args_hashes.pop(call.call_id, None)
    # These are by call id, which may change too.
    hashes = [frame.original_args_hashes.get(call.call_id) for call in calls]
    had_it |= spelling.erase_from(frame.record)
    frame.original_args_hashes = {call.call_id: one for call, one in zip(calls, hashes, strict=True) if one}
    if frame.spans:
        # A late span rebuilds the record from these.
        parts = decode_parts(frame.spans)
        if spelling.erase_from(parts):
            had_it, frame.spans = True, msgspec.json.encode(parts)
    return had_it


def erase_mentions(erasure: Erasure, ids: list[int], *, actor: Actor) -> int:
    """Needs the space's exclusive content lock. Returns how many rows changed; held ones stay on the list."""
    space, mentions = erasure.space, erasure.mentions.filter(id__in=ids)
    if not mentions.exists():
        return 0
    spelling, held = sought_by(erasure), is_held(space)
    turns = Turn.objects.filter(id__in=mentions.values("turn_row"))
    messages = Message.objects.filter(id__in=mentions.values("message_key"))
    touched = owners_of(turns.exclude(held), messages.exclude(held))
    link_request(space.id, "privacy.forget", touched, request_id=erasure.id)
    mark_edited(touched)

    changed = [
        pair for pair in readable(messages.exclude(held), open_message) if spelling.erase_from(pair[1])
    ]
    rewrite_messages(space, changed, cause="erasure", actor=actor)

    rewrites, free = [], turns.exclude(held)
    replaced = set(replacements.rows_that_had(space, spelling).filter(turn__in=free))
    replacements.forget(replaced)
    with_bodies = free.select_related("body", "cohort__source__space")
    for turn, (frame, contents) in readable(with_bodies, partial(open_body, space.vault)):
        if turn.id in replaced:
            frame.original_args_hashes = {}
        if _erase_from_turn(spelling, frame, contents) or turn.id in replaced:
            new = prepare(turn.cohort.source, frame, contents)
            rewrites.append(Rewrite(turn, new, {"awaits_second_pass": turn.awaits_second_pass}))
    rewrite_turns(space, rewrites, cause="erasure", actor=actor)
    for rows in turns, messages:
        delete_packages_copying(space, rows, "erasure")

    held_turns = list(turns.filter(held).values_list("id", flat=True))
    held_messages = list(messages.filter(held).values_list("id", flat=True))
    mentions.exclude(turn_row__in=held_turns).exclude(message_key__in=held_messages).delete()
    return len(changed) + len(rewrites)


def sought_by(erasure: Erasure) -> Spelling:
    spelling = spelling_of(wire.decode(erasure.sought.encode(), Handle))
    assert spelling, "a handle with no spelling is never sought"
    return spelling

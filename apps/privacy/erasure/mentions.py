"""An erased handle in other people's turns and messages. Everything is encrypted, so finding it reads it all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any
from uuid import UUID

from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.handles import Handle
from apps.conversations.models import Message
from apps.conversations.selectors import is_held, open_message
from apps.conversations.services import seal_message
from apps.core import wire
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.privacy.batches import locked_batch
from apps.privacy.erasure import replacements, texts
from apps.privacy.erasure.spellings import Spelling, flattened, spelling_of
from apps.privacy.models import Erasure, Mention
from apps.spaces.models import Space
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn, TurnBody
from apps.turns.records.frames import Frame, open_contents, open_frame
from apps.turns.storage.rewriting import Rewrite, rewrite_turns


def find_mentions() -> None:
    """One reading of a space, with no lock, serves all of its erasures that wait for one."""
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
    # The conversations and tasks that go whole.
    own: set[UUID]

    def may_be_in(self, row: Turn | Message) -> bool:
        keys = (row.conversation_id, row.task_id)
        return row.arrived_at <= self.erasure.requested_at and self.own.isdisjoint(keys)


def _search(space: Space, erasures: Sequence[Erasure]) -> Iterator[Mention]:
    by_hint = defaultdict(list)
    for erasure in erasures:
        own = set(erasure.reach.filter(shared=False).values_list("key", flat=True))
        sought = _Sought(erasure, _spelling(erasure), own)
        by_hint[sought.spelling.hint].append(sought)

    found = set(_in_turns(space, by_hint))
    # After the turns were read, or the second pass could move a handle from one place to the other unseen.
    for sought in chain.from_iterable(by_hint.values()):
        turns = Turn.objects.filter(id__in=replacements.rows_that_had(space, sought.spelling))
        found.update((sought.erasure, turn.id) for turn in turns.iterator() if sought.may_be_in(turn))
    yield from (Mention(erasure=erasure, turn_row=row) for erasure, row in found)
    yield from (Mention(erasure=erasure, message_key=key) for erasure, key in _in_messages(space, by_hint))


def _in_turns(space: Space, by_hint: Mapping[bytes, list[_Sought]]) -> Iterator[tuple[Erasure, int]]:
    for hinted in _with_a_hint(by_hint, texts.of_turns(space)):
        for turn in Turn.objects.filter(id__in=hinted).select_related("body"):
            for sought in hinted[turn.id]:
                if sought.may_be_in(turn) and sought.spelling.erase_from_turn(*_opened(space, turn)):
                    yield sought.erasure, turn.id


def _in_messages(space: Space, by_hint: Mapping[bytes, list[_Sought]]) -> Iterator[tuple[Erasure, UUID]]:
    for hinted in _with_a_hint(by_hint, texts.of_messages(space)):
        for message in Message.objects.filter(id__in=hinted):
            for sought in hinted[message.id]:
                if sought.may_be_in(message) and sought.spelling.erase_from_item(open_message(message)):
                    yield sought.erasure, message.id


def _with_a_hint(
    by_hint: Mapping[bytes, list[_Sought]], rows: Iterable[tuple[Any, bytes]]
) -> Iterator[dict[Any, list[_Sought]]]:
    """The few rows worth a closer look, and for whom."""

    def sought_in(flat: bytes) -> list[_Sought]:
        return [sought for hint in by_hint if hint in flat for sought in by_hint[hint]]

    hinted = ((row_id, found) for row_id, text in rows if (found := sought_in(flattened(text))))
    return map(dict, in_chunks(hinted, texts.READ_AT_ONCE))


def _opened(space: Space, turn: Turn) -> tuple[Frame, dict[str, Any]]:
    frame = open_frame(space.vault, turn.turn_id, turn.body.frame)
    return frame, open_contents(space.vault, turn.turn_id, turn.body.contents)


def erase_mentions(erasure: Erasure, ids: list[int], *, actor: Actor) -> int:
    """Needs the space's content lock, held alone. Returns how many rows changed; held ones stay on the list."""
    space, mentions = erasure.space, erasure.mentions.filter(id__in=ids)
    if not mentions.exists():
        return 0
    spelling, held = _spelling(erasure), is_held(space)
    turns = Turn.objects.filter(id__in=mentions.values("turn_row"))
    messages = Message.objects.filter(id__in=mentions.values("message_key"))

    changed = []
    for message in messages.exclude(held):
        if spelling.erase_from_item(item := open_message(message)):
            message.payload = seal_message(space, message.id, item)
            changed.append(message)
    Message.objects.bulk_update(changed, ["payload"])

    rewrites, free = [], turns.exclude(held)
    replaced = set(replacements.rows_that_had(space, spelling).filter(turn__in=free))
    replacements.forget(replaced)
    for turn in free.select_related("body", "cohort__source__space"):
        try:
            frame, contents = _opened(space, turn)
        except (Unreadable, TurnBody.DoesNotExist):
            continue  # A damaged row must not stop an erasure.
        if turn.id in replaced:
            frame.original_args_hashes = {}
        if spelling.erase_from_turn(frame, contents) or turn.id in replaced:
            new = prepare(turn.cohort.source, frame, contents)
            rewrites.append(Rewrite(turn, new, {"awaits_second_pass": turn.awaits_second_pass}))
    rewrite_turns(space, rewrites, cause="erasure", actor=actor)

    held_turns = list(turns.filter(held).values_list("id", flat=True))
    held_messages = list(messages.filter(held).values_list("id", flat=True))
    mentions.exclude(turn_row__in=held_turns).exclude(message_key__in=held_messages).delete()
    return len(changed) + len(rewrites)


def _spelling(erasure: Erasure) -> Spelling:
    spelling = spelling_of(wire.decode(erasure.sought.encode(), Handle))
    assert spelling, "a handle with no spelling is never sought"
    return spelling

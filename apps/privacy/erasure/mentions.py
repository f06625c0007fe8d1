"""An erased handle in other people's turns and messages. Everything is encrypted, so finding it reads it all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.handles import Handle
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, held_keys, open_message
from apps.conversations.services import seal_message
from apps.core import wire
from apps.core.vault import Unreadable
from apps.privacy.batches import alone, candidates
from apps.privacy.erasure.spellings import Spelling, flattened, spelling_of
from apps.privacy.models import Erasure, Mention
from apps.spaces.models import Space
from apps.turns.frames import open_contents, open_frame, open_record_json
from apps.turns.models import Turn, TurnBody
from apps.turns.preparation import prepare
from apps.turns.rewriting import Rewrite, rewrite_turns

READ_AT_ONCE = 200


def find_mentions() -> None:
    """One reading of a space, with no lock, serves all of its erasures that wait for one."""
    waiting = list(Erasure.objects.filter(awaits_search=True).select_related("space"))
    for space in {erasure.space for erasure in waiting}:
        erasures = [erasure for erasure in waiting if erasure.space == space]
        found = list(_search(space, erasures))
        with alone(space.id):
            unsearched = Erasure.objects.filter(
                id__in=[erasure.id for erasure in erasures], awaits_search=True
            )
            ids = set(unsearched.values_list("id", flat=True))
            Mention.objects.bulk_create(
                [mention for mention in found if mention.erasure_id in ids], batch_size=500
            )
            unsearched.update(awaits_search=False, due_at=timezone.now())


def _search(space: Space, erasures: Sequence[Erasure]) -> Iterator[Mention]:
    sought = [
        (erasure, _spelling(erasure), set(erasure.reach.filter(shared=False).values_list("key", flat=True)))
        for erasure in erasures
    ]

    def suspects(row: Turn | Message, data: bytes) -> list[tuple[Erasure, Spelling]]:
        flat = flattened(data)
        return [
            (erasure, spelling)
            for erasure, spelling, own in sought
            if spelling.hint in flat
            and row.arrived_at <= erasure.requested_at
            and own.isdisjoint([row.conversation_id, row.task_id])
        ]

    def in_turn(turn: Turn) -> list[Mention]:
        contents = open_contents(space.vault, turn.turn_id, turn.body.contents)
        data = b"".join([open_record_json(space.vault, turn.turn_id, turn.body.frame), *contents.values()])
        return [
            Mention(erasure=erasure, turn_row=turn.id)
            for erasure, spelling in suspects(turn, data)
            if spelling.erase_from_turn(
                open_frame(space.vault, turn.turn_id, turn.body.frame), dict(contents)
            )
        ]

    def in_message(message: Message) -> list[Mention]:
        return [
            Mention(erasure=erasure, message_key=message.id)
            for erasure, spelling in suspects(
                message, space.vault.decrypt(message.payload, f"message:{message.id}")
            )
            if spelling.erase_from_item(open_message(message))
        ]

    facts = ("arrived_at", "conversation_id", "task_id")
    turns = Turn.objects.select_related("body").only(*facts, "turn_id", "body__frame", "body__contents")
    yield from _read(candidates(space.turns.all(), "started_at", READ_AT_ONCE), turns, in_turn)
    yield from _read(
        candidates(space.messages.all(), "arrived_at", READ_AT_ONCE), Message.objects.all(), in_message
    )


def _read(
    batches: Iterator[list[Any]], rows: QuerySet, look: Callable[[Any], list[Mention]]
) -> Iterator[Mention]:
    for ids in batches:
        for row in rows.filter(id__in=ids):
            with suppress(Unreadable, TurnBody.DoesNotExist):
                yield from look(row)


def erase_mentions(erasure: Erasure, ids: list[int], *, actor: Actor) -> int:
    """Needs the space's content lock, held alone. Returns how many rows changed; held ones stay on the list."""
    space, mentions = erasure.space, erasure.mentions.filter(id__in=ids)
    if not mentions.exists():
        return 0
    spelling, held = _spelling(erasure), belonging_to(held_keys(space))
    turns = Turn.objects.filter(id__in=mentions.values("turn_row"))
    messages = Message.objects.filter(id__in=mentions.values("message_key"))

    changed = []
    for message in messages.exclude(held):
        if spelling.erase_from_item(item := open_message(message)):
            message.payload = seal_message(space, message.id, item)
            changed.append(message)
    Message.objects.bulk_update(changed, ["payload"])

    rewrites = []
    for turn in turns.exclude(held).select_related("body", "cohort__source__space"):
        frame = open_frame(space.vault, turn.turn_id, turn.body.frame)
        contents = open_contents(space.vault, turn.turn_id, turn.body.contents)
        if spelling.erase_from_turn(frame, contents):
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

"""Takes erased or dropped events out of the turns that recalled them, and the messages that quote those packs.

A turn records its context pack, and may record a history tool's result or a prompt with either. That turn can be
in another conversation, under another handle or from another source, where nothing else would reach it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.conversations.marks import mark_edited
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, is_held, open_message
from apps.conversations.storage import rewrite_messages
from apps.core.chunks import in_chunks
from apps.core.classified import Rule, rewrite
from apps.core.damage import readable
from apps.privacy.exports.removal import delete_packages_copying
from apps.recall.readings import conversations_during
from apps.recall.receipts import reads_of
from apps.spaces.models import Space
from apps.turns.ingest import recalled
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn
from apps.turns.records.frames import open_body
from apps.turns.storage.rewriting import Rewrite, rewrite_turns

_OPENED_AT_ONCE = 50

# What marks a copy, by the conversation or task whose turns may have one.
Traces = dict[UUID, set[str]]


def traces_of(space: Space, messages: QuerySet[Message]) -> Traces:
    rows = list(messages.values_list("id", "conversation_id")) if space.version_of("policy") else []
    receipts = reads_of(space, {key for _id, key in rows})
    return _traces(space, receipts, {str(message_id) for message_id, _key in rows})


def traces_of_deleted(space: Space, subjects: Collection[UUID]) -> Traces:
    """Of every message that was recalled about these handles or from these conversations, and is no longer stored."""
    receipts = reads_of(space, subjects) if space.version_of("policy") else []
    gone = {item_id for receipt in receipts for item_id in receipt.item_ids}
    for ids in in_chunks(list(gone)):
        gone -= set(map(str, Message.objects.filter(id__in=ids).values_list("id", flat=True)))
    return _traces(space, receipts, gone)


def _traces(space: Space, receipts: Iterable[Receipt], item_ids: set[str]) -> Traces:
    traces: Traces = defaultdict(set)
    for receipt in receipts:
        if marks := item_ids.intersection(receipt.item_ids):
            marks.update(filter(None, [receipt.detail.get("etag")]))
            # The space's id has no turns. It only gets the marks remembered, for a turn that is still to come.
            keys = (
                {receipt.conversation_key}
                if receipt.conversation_key
                else conversations_during(space, receipt)
            )
            for key in keys or {space.id}:
                traces[key] |= marks
    return traces


def remove_copies(space: Space, key: UUID, marks: set[str], *, cause: str, actor: Actor) -> tuple[int, int]:
    """Needs the space's exclusive content lock. Returns how many rows changed, and how many a hold keeps."""
    recalled.remember(space, marks, key)
    counts = [
        remove(space, key, marks, cause, actor) for remove in (_remove_from_turns, _remove_from_messages)
    ]
    return sum(changed for changed, _held in counts), sum(held for _changed, held in counts)


def _remove_from_messages(
    space: Space, key: UUID, marks: set[str], cause: str, actor: Actor
) -> tuple[int, int]:
    messages = Message.objects.filter(belonging_to([key]))
    without_copies, quoting = Rule(lambda value, _name: recalled.without(value, marks), str), []
    for message, item in readable(messages.iterator(), open_message):
        before = msgspec.json.encode(item)
        rewrite(item, without_copies)
        if msgspec.json.encode(item) != before:
            quoting.append((message, item))
    if not quoting:
        return 0, 0
    held_ids = set(messages.filter(is_held(space)).values_list("id", flat=True))
    if free := [(message, item) for message, item in quoting if message.id not in held_ids]:
        delete_packages_copying(space, messages.filter(id__in=[one.id for one, _item in free]), cause)
        rewrite_messages(space, free, cause=cause, actor=actor)
    return len(free), len(quoting) - len(free)


def _remove_from_turns(space: Space, key: UUID, marks: set[str], cause: str, actor: Actor) -> tuple[int, int]:
    changed = held = 0
    for ids in in_chunks(
        list(Turn.objects.filter(belonging_to([key])).values_list("id", flat=True)), _OPENED_AT_ONCE
    ):
        turns = Turn.objects.filter(id__in=ids)
        held_ids = set(turns.filter(is_held(space)).values_list("id", flat=True))
        rewrites = []
        with_bodies = turns.select_related("body", "cohort__source__space")
        for turn, (frame, contents) in readable(with_bodies, partial(open_body, space.vault)):
            if not recalled.remove_from(frame, contents, marks):
                continue
            if turn.id in held_ids:
                held += 1
            else:
                new = prepare(turn.cohort.source, frame, contents)
                rewrites.append(Rewrite(turn, new, {"awaits_second_pass": turn.awaits_second_pass}))
        if rewrites:
            # Its agent may still have the pack in its prompts, so later ones are not kept.
            mark_edited([key])
            delete_packages_copying(space, turns.filter(id__in=[one.turn.id for one in rewrites]), cause)
            rewrite_turns(space, rewrites, cause=cause, actor=actor)
            changed += len(rewrites)
    return changed, held

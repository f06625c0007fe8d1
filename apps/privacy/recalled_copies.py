"""Takes erased or dropped events out of the turns that recalled them.

A turn records its context pack, and may record a history tool's result or a prompt with either. That turn can be
in another conversation, under another handle or from another source, where nothing else would reach it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.conversations.marks import mark_edited
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, is_held
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.privacy.digests import replace_digests
from apps.privacy.erasure.spellings import ERASED
from apps.privacy.exports.removal import delete_packages_copying
from apps.recall.packs import ENVELOPE
from apps.recall.receipts import reads_of
from apps.spaces.models import Space
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn
from apps.turns.records.frames import Frame, open_body
from apps.turns.storage.rewriting import Rewrite, rewrite_turns

_OPENED_AT_ONCE = 50
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Traces:
    """What marks a copy, in the turns of one conversation or task."""

    etags: set[str] = field(default_factory=set)
    item_ids: set[str] = field(default_factory=set)


def traces_of(space: Space, messages: QuerySet[Message]) -> dict[UUID, Traces]:
    """Of these messages, by the conversation or task in which they were read."""
    rows = list(messages.values_list("id", "conversation_id")) if space.version_of("policy") else []
    return _traces(
        reads_of(space, {key for _id, key in rows}), {str(message_id) for message_id, _key in rows}
    )


def traces_of_deleted(space: Space, conversation_keys: Collection[UUID]) -> dict[UUID, Traces]:
    """The same, for every message that was recalled from these conversations and is no longer stored."""
    receipts = reads_of(space, conversation_keys) if space.version_of("policy") else []
    gone = {item_id for receipt in receipts for item_id in receipt.item_ids}
    for ids in in_chunks(list(gone)):
        gone -= set(map(str, Message.objects.filter(id__in=ids).values_list("id", flat=True)))
    return _traces(receipts, gone)


def _traces(receipts: Iterable[Receipt], item_ids: set[str]) -> dict[UUID, Traces]:
    traces: dict[UUID, Traces] = defaultdict(Traces)
    for receipt in receipts:
        if receipt.conversation_key and (named := item_ids.intersection(receipt.item_ids)):
            traces[receipt.conversation_key].item_ids |= named
            traces[receipt.conversation_key].etags.update(filter(None, [receipt.detail.get("etag")]))
    return traces


def remove_copies(space: Space, key: UUID, traces: Traces, *, cause: str, actor: Actor) -> tuple[int, int]:
    """Needs the space's exclusive content lock. Returns how many turns changed, and how many a hold keeps."""
    changed = held = 0
    for ids in in_chunks(
        list(Turn.objects.filter(belonging_to([key])).values_list("id", flat=True)), _OPENED_AT_ONCE
    ):
        turns = Turn.objects.filter(id__in=ids)
        held_ids = set(turns.filter(is_held(space)).values_list("id", flat=True))
        rewrites = []
        with_bodies = turns.select_related("body", "cohort__source__space")
        for turn, (frame, contents) in readable(with_bodies, partial(open_body, space.vault)):
            if not _remove_from(frame, contents, traces):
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


def _remove_from(frame: Frame, contents: dict[str, Any], traces: Traces) -> bool:
    had_one = False
    for key, raw in contents.items():
        value = msgspec.json.decode(raw)
        if (clean := _without(value, traces)) != value:
            had_one, contents[key] = True, clean
            replace_digests(frame, key, clean)
    return had_one


def _without(value: Any, traces: Traces) -> Any:
    if isinstance(value, list):
        return [_without(item, traces) for item in value]
    if isinstance(value, str):
        return _text_without(value, traces)
    if not isinstance(value, dict):
        return value
    clean = {name: _without(item, traces) for name, item in value.items()}
    if "text" in value and str(value.get("id")) in traces.item_ids:
        clean["text"] = ERASED
    if isinstance(stamp := value.get("stamp"), dict) and str(stamp.get("etag")) in traces.etags:
        clean["sections"] = []
    return clean


def _text_without(text: str, traces: Traces) -> str:
    """A pack goes whole, and so does a tool's result that was recorded as text."""
    # An id alone, as in the arguments of the tool that opens an item, copies nothing.
    if "text" in text and not traces.item_ids.isdisjoint(_UUID.findall(text)):
        return ERASED
    return ENVELOPE.sub(lambda pack: ERASED if pack["etag"] in traces.etags else pack[0], text)

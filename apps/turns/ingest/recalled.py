"""Recognises recalled events in a turn's values, and takes out those that were erased or dropped.

A copy is known by its marks: a pack has an etag, and each item in a history tool's result has its event's id.
An erasure cleans the turns that are stored, and leaves these marks here for the turns that are still to come.
"""

import re
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import msgspec
from django.utils import timezone

from apps.conversations import erased_keys
from apps.conversations.models import ERASURE_MEMORY
from apps.core.text import ERASED
from apps.spaces.models import Space
from apps.turns.ingest.digests import replace_digests
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Turn
from apps.turns.records.frames import Frame, decrypt_contents, encrypt_body, open_contents, open_frame

# Finds a pack inside a longer text, such as a prompt, also where JSON has escaped its quotes or brackets. It must
# end as it began, or a customer could end it early by typing the escapes.
_ENVELOPE = re.compile(
    r"""(?:<|(?P<escape>\\{1,8})u003[cC]) customer_history\ pack=\\*"(?P<etag>[0-9a-f]{32}) .*?
    (?:(?(escape) (?<!\\)(?P=escape)u003[cC]/customer_history(?P=escape)u003[eE] | </customer_history>) | \Z)""",
    re.DOTALL | re.VERBOSE,
)
# Intake runs these over every value. Each starts with a literal, which makes it many times faster.
_ETAGS = (re.compile(r'history pack=\\*"([0-9a-f]{32})'), re.compile(r'"etag": ?"([0-9a-f]{32})"'))
_UUID_AFTER_ITS_FIRST_GROUP = re.compile(r"-(?<=[0-9a-f]{8}-)(?:[0-9a-f]{4}-){3}[0-9a-f]{12}")


def remember(space: Space, marks: Iterable[str], conversation_key: UUID) -> None:
    """Needs the space's exclusive content lock, so that no turn is stored between this and the cleaning."""
    keys = {_key(space, mark): conversation_key for mark in marks}
    erased_keys.remember(keys, timezone.now() + ERASURE_MEMORY)


def without_packs(text: str) -> str:
    """For a message that quotes a pack, whose events were released to one reader and are not the speaker's words."""
    return _ENVELOPE.sub("[recalled history]", text) if "customer_history" in text else text


def without_removed_packs(space: Space, text: str) -> str:
    """For an arriving message that was made from a prompt. It makes a query only if that has a pack."""
    if not (_recalls_or_just_stopped(space) and "customer_history" in text):
        return text
    return _text_without(text, _removed_among(space, {pack["etag"] for pack in _ENVELOPE.finditer(text)}))


def leave_out_removed(space: Space, turns: Iterable[Prepared], held: Iterable[Turn] = ()) -> None:
    """Cleans arriving turns of all but the copies that the stored turns in `held` have. It makes at most one query."""
    if not _recalls_or_just_stopped(space):
        return
    spared = {mark for turn in held for mark in _marks_in(space, turn.turn_id, turn.body.contents)}
    marked = [(turn, _marks_in(space, turn.record.turn_id, turn.body.contents)) for turn in turns]
    removed = _removed_among(space, {mark for _turn, marks in marked for mark in marks} - spared)
    for turn, marks in marked:
        if not removed.isdisjoint(marks):
            frame = open_frame(space.vault, turn.record.turn_id, turn.body.frame)
            contents = open_contents(space.vault, turn.record.turn_id, turn.body.contents)
            if remove_from(frame, contents, removed):
                turn.record, turn.body = frame.record, encrypt_body(space.vault, frame, contents)


def _recalls_or_just_stopped(space: Space) -> bool:
    if not space.version_of("policy"):
        return False
    return bool(space.policy.rules) or space.changed_after("policy", timezone.now() - ERASURE_MEMORY)


def _marks_in(space: Space, turn_id: str, contents: bytes | memoryview | None) -> set[str]:
    """Everything in a turn's encrypted values that could be a mark."""
    text = decrypt_contents(space.vault, turn_id, contents).decode() if contents else ""
    return {etag for pattern in _ETAGS for etag in pattern.findall(text)} | _item_ids_in(text)


def _item_ids_in(text: str) -> set[str]:
    # An id alone, as in the arguments of the tool that opens an item, copies nothing.
    found = _UUID_AFTER_ITS_FIRST_GROUP.finditer(text) if "text" in text else ()
    return {text[match.start() - 8 : match.end()] for match in found}


def _removed_among(space: Space, marks: set[str]) -> set[str]:
    by_key = {_key(space, mark): mark for mark in marks}
    return {by_key[key] for key in erased_keys.among(by_key)}


def _key(space: Space, mark: str) -> UUID:
    return space.vault.keyed_hash("recalled copy", mark)


def remove_from(frame: Frame, contents: dict[str, Any], marks: set[str]) -> bool:
    """Takes out the copies that have these marks, and says whether there were any."""
    had_one = False
    for key, raw in contents.items():
        value = msgspec.json.decode(raw)
        if (clean := without(value, marks)) != value:
            had_one, contents[key] = True, clean
            replace_digests(frame, key, clean)
    return had_one


def without(value: Any, marks: set[str]) -> Any:
    """A JSON value without the copies that have these marks."""
    if isinstance(value, list):
        return [without(item, marks) for item in value]
    if isinstance(value, str):
        return _text_without(value, marks)
    if not isinstance(value, dict):
        return value
    clean = {name: without(item, marks) for name, item in value.items()}
    if "text" in value and str(value.get("id")) in marks:
        clean["text"] = ERASED
    if isinstance(stamp := value.get("stamp"), dict) and str(stamp.get("etag")) in marks:
        clean["sections"] = []
    return clean


def _text_without(text: str, marks: set[str]) -> str:
    """A pack goes whole, and so does a tool's result that was recorded as text."""
    if not marks.isdisjoint(_item_ids_in(text)):
        return ERASED
    return _ENVELOPE.sub(lambda pack: ERASED if pack["etag"] in marks else pack[0], text)

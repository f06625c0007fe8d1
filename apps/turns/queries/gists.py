"""What happened in each turn or conversation of a list: its first words, its tools and what failed.

This decrypts, so a list of gists leaves one receipt, which is committed before they are returned.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, Window
from django.db.models.functions import RowNumber
from msgspec import Struct

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.items import Event
from apps.conversations.receipt_links import link_receipt
from apps.core.damage import readable
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.first_words import words_of_conversations, words_of_turns
from apps.turns.queries.reading import record_read
from apps.turns.records.failures import Failed, open_failures
from apps.turns.records.frames import open_frame
from apps.turns.records.record import TurnRecord
from apps.turns.storage.retention import live_turns

LONGEST_TEXT = 200
MOST_TOOLS = 12
# A conversation's gist is made from this many of its turns: those that failed, then the latest.
MOST_TURNS = 5


class Words(Struct):
    speaker: str
    # Empty for a message that has only a file, or whose text was dropped.
    text: str
    type: str


class FailureGist(Struct):
    kind: str
    name: str
    timed_out: bool
    # Both are empty when no reason was recorded.
    type: str
    message: str


class Gist(Struct):
    first_words: Words | None = None
    tools: list[str] = []
    failure: FailureGist | None = None


def read_turn_gists(
    space: Space,
    turns: Sequence[Turn],
    *,
    actor: Actor,
    prefer: Callable[[Turn, Failed], bool] = lambda turn, failed: True,
) -> dict[Turn, Gist]:
    """Each has the first failure that `prefer` accepts, or else its first. A damaged turn gets an empty gist."""
    if not turns:
        return {}
    opened = open_records(space, [turn.id for turn in turns])
    words = words_of_turns(space, {turn: record for turn, (record, _failures) in opened.items()})
    record_read(space, "turns.listed", turns, actor=actor)
    gists = {turn: Gist() for turn in turns}
    for turn in filter(opened.__contains__, turns):
        record, failures = opened[turn]
        preferred = [failed for failed in failures if prefer(turn, failed)]
        gists[turn] = _gist(words[turn], [(record, preferred or failures)])
    return gists


def read_conversation_gists(
    space: Space, groups: Mapping[UUID, Collection[UUID]], *, actor: Actor
) -> dict[UUID, Gist]:
    """`groups` gives all the keys of each conversation."""
    if not groups:
        return {}
    owner_of = {key: name for name, keys in groups.items() for key in keys}
    opened = open_records(space, _telling_turns(space, list(owner_of)))
    records = defaultdict(list)
    for turn in sorted(opened, key=lambda turn: (turn.started_at, turn.id)):
        records[owner_of[turn.conversation_id]].append(opened[turn])
    words = words_of_conversations(space, groups)
    also = [*owner_of, *(turn.task_id for turn in opened)]
    record_listing(space, "conversations.listed", list(groups), also, actor=actor)
    return {name: _gist(words[name], records[name]) for name in groups}


@transaction.atomic
def record_listing(
    space: Space,
    action: str,
    keys: Sequence[UUID],
    also: Iterable[UUID | None] = (),
    *,
    actor: Actor,
    **detail: int,
) -> None:
    """Writes the receipt of a list of conversations. Audit also finds it from the keys in `also`."""
    receipt = write_receipt(
        space.id,
        action,
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target="conversations",
        conversation_key=keys[0] if len(keys) == 1 else None,
        item_ids=[str(key) for key in keys],
        detail={**detail, "found": len(keys)},
    )
    link_receipt(receipt, [*keys, *also])


def open_records(space: Space, row_ids: Collection[int]) -> dict[Turn, tuple[TurnRecord, list[Failed]]]:
    """Each readable turn's record and failures. It loads few columns, and values only for the turns that failed."""
    turns = Turn.objects.filter(id__in=row_ids)
    with_frames: Any = turns.only("turn_id", "started_at", "conversation_id", "task_id").annotate(
        frame=F("body__frame")
    )
    frames = readable(with_frames, lambda turn: open_frame(space.vault, turn.turn_id, turn.frame or b""))
    records: dict[Turn, TurnRecord] = {turn: frame.record for turn, frame in frames}
    failed = turns.filter(id__in=[turn.id for turn, record in records.items() if "error" in record.flags])
    # One turn's values can take megabytes, so they are not all held at once.
    with_values = failed.select_related("body").only("turn_id", "body__contents").iterator(10)
    failures = dict(readable(with_values, lambda turn: open_failures(space.vault, turn, records[turn])))
    return {turn: (record, failures.get(turn, [])) for turn, record in records.items()}


def gist_of_failure(failed: Failed) -> FailureGist:
    error_type, message = (failed.reason.type, failed.reason.headline) if failed.reason else ("", "")
    return FailureGist(failed.kind, failed.name, failed.timed_out, error_type, _shortened(message))


def _telling_turns(space: Space, keys: Collection[UUID]) -> list[int]:
    failed_first = Q(cohort__flag_set__contains=",error,")
    turns = live_turns(space).filter(conversation_id__in=keys).alias(failed=failed_first)
    place = Window(RowNumber(), partition_by=F("conversation_id"), order_by=("-failed", "-started_at"))
    return list(turns.annotate(place=place).filter(place__lte=MOST_TURNS).values_list("id", flat=True))


def _gist(said: Event | None, records: Sequence[tuple[TurnRecord, list[Failed]]]) -> Gist:
    """The failure is the first one of the latest turn that has any."""
    calls = (call for record, _failures in records for call in record.calls)
    tools = dict.fromkeys(call.name for call in calls if call.kind == "tool" and call.name)
    failed = next((failures[0] for _record, failures in reversed(records) if failures), None)
    return Gist(_words(said) if said else None, list(tools)[:MOST_TOOLS], failed and gist_of_failure(failed))


def _words(event: Event) -> Words:
    content_type = event.content.type if event.content else "text"
    return Words(event.speaker.role, _shortened(event.text or ""), content_type)


def _shortened(text: str) -> str:
    line = " ".join(text.split(maxsplit=LONGEST_TEXT))
    return line if len(line) <= LONGEST_TEXT else f"{line[: LONGEST_TEXT - 1]}…"

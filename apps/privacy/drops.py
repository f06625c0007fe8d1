"""Removes the values that a source should not have sent: its blobs, and every field that is classified as text.

Calls, references, times and digests stay. Nothing that is under a legal hold is changed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor, system
from apps.audit.services import write_receipt
from apps.conversations.intake import CLOCK_SKEW
from apps.conversations.items import StoredItem
from apps.conversations.marks import mark_edited
from apps.conversations.models import ChangedRows, Message
from apps.conversations.receipt_links import link_request
from apps.conversations.selectors import is_held, open_message
from apps.conversations.storage import rewrite_messages
from apps.core import wire
from apps.core.chunks import in_chunks
from apps.core.classified import drop_text
from apps.core.damage import Damage, readable
from apps.core.errors import Invalid
from apps.core.text import clean_reason
from apps.privacy import batches, recalled_copies
from apps.privacy.batches import candidates, locked_batch
from apps.privacy.erasure import replacements
from apps.privacy.exports.removal import delete_packages_copying, delete_packages_with_scores
from apps.privacy.models import ValueDrop
from apps.problems.grouping import regroup
from apps.replay.models import RunNote
from apps.scores.filtering import under_any_alias
from apps.scores.models import Comment, Score
from apps.scores.selectors import is_held_score
from apps.search.indexing import forget_changed
from apps.spaces.models import Source, Space
from apps.turns.ingest.preparation import prepare
from apps.turns.ingest.redaction import mark_partial
from apps.turns.models import Turn, TurnBody
from apps.turns.queries.relatives import owners_of
from apps.turns.records.frames import Frame, open_frame
from apps.turns.storage.cohorts import ids_of
from apps.turns.storage.rewriting import Rewrite, rewrite_turns

ACTOR = system("value_drop")
# Each row is decrypted and written again while intake waits.
BATCH = 100
# A preview opens up to this many rows of each kind, so that its page stays quick.
MOST_OPENED = 1000
_KINDS_WITH_TEXT = ("message", "system_event", "action", "handoff")


@dataclass(frozen=True)
class Selection:
    """The turns and messages of a source that are dated from `since` to just before `until`."""

    source: Source
    since: datetime
    until: datetime
    with_messages: bool = False

    def __post_init__(self) -> None:
        wire.check_moment(self.since, "since")
        wire.check_moment(self.until, "until")
        if self.until <= self.since:
            raise Invalid("until", _("the range ends before it starts"))

    def turns(self) -> QuerySet[Turn]:
        cohorts = ids_of(self.source.cohorts.all())
        return Turn.objects.filter(
            cohort_id__in=cohorts, started_at__gte=self.since, started_at__lt=self.until
        )

    def comments(self) -> QuerySet[Comment]:
        """Those that the source sent in that time, or that others wrote about its work and may quote it."""

        def has_rows(column: str) -> Q:
            inside = Q(conversation_id=OuterRef(column)) | Q(task_id=OuterRef(column))
            return Q(Exists(self.turns().filter(inside))) | Q(Exists(self.messages().filter(inside)))

        then = Q(created_at__gte=self.since, created_at__lt=self.until)
        own = Q(grade__source=self.source) | Q(turn=None, cohort__source=self.source)
        of_turn = Exists(self.turns().filter(turn_id=OuterRef("sought_turn_id")))
        of_conversation = Q(conversation__isnull=False) & under_any_alias(has_rows)
        scores = self.source.space.scores.filter(
            then & own | of_turn | of_conversation, comment__isnull=False
        )
        return Comment.objects.filter(score__in=scores)

    def messages(self) -> QuerySet[Message]:
        if not self.with_messages:
            return Message.objects.none()
        # The index is on the time of arrival, which is never more than `CLOCK_SKEW` before a message's date.
        recent = self.source.space.messages.filter(arrived_at__gte=self.since - CLOCK_SKEW)
        return recent.filter(source=self.source, occurred_at__gte=self.since, occurred_at__lt=self.until)


class DropPreview(msgspec.Struct, omit_defaults=True):
    turns: int
    messages: int
    held_turns: int
    held_messages: int
    # The comments of scores, without those that a hold keeps.
    comments: int = 0
    # Some rows were too many to open, and were all counted as if they had values.
    at_most: bool = False


def preview_drop(selection: Selection) -> DropPreview:
    space, counter = selection.source.space, _Counter(selection.source.space, MOST_OPENED)
    turns, messages, held = selection.turns(), selection.messages(), is_held(space)
    return DropPreview(
        turns=counter.turns(turns.exclude(held)),
        messages=counter.messages(messages.exclude(held)),
        held_turns=counter.turns(turns.filter(held)),
        held_messages=counter.messages(messages.filter(held)),
        comments=selection.comments().exclude(is_held_score("score__")).count(),
        at_most=counter.gave_up,
    )


class _Counter:
    """Counts the rows that a drop would change. For most kinds of row, only opening them tells."""

    def __init__(self, space: Space, most_opened: int | None = None) -> None:
        self._space, self._most_opened, self.gave_up = space, most_opened, False

    def turns(self, turns: QuerySet[Turn]) -> int:
        stored = Q(cohort__content_mode="stored")
        others = turns.exclude(stored).select_related("body").defer("body__contents")
        return turns.filter(stored).count() + self._changed(
            others, lambda turn: _frame_without_values(self._space, turn)
        )

    def messages(self, messages: QuerySet[Message]) -> int:
        return self._changed(messages.filter(kind__in=_KINDS_WITH_TEXT), _item_without_text)

    def _changed(self, rows: QuerySet[Any], change: Callable[[Any], Any]) -> int:
        if self._most_opened and (count := rows.count()) > self._most_opened:
            self.gave_up = True
            return count
        return sum(changed is not None for _row, changed in readable(rows.iterator(), change))


@transaction.atomic
def request_drop(selection: Selection, *, reason: str, actor: Actor) -> ValueDrop:
    drop = selection.source.space.value_drops.create(
        source=selection.source,
        since=selection.since,
        until=selection.until,
        with_messages=selection.with_messages,
        reason=clean_reason(reason),
        requested_by=actor.label,
    )
    _write_receipt(drop, "values.drop_requested", actor, drop.reason)
    return drop


def run_drops() -> None:
    batches.work_through(ValueDrop.objects.select_related("source__space"), _run)


def _run(drop: ValueDrop) -> None:
    row = ValueDrop.objects.filter(id=drop.id, due_at__isnull=False)
    row.update(status=ValueDrop.Status.RUNNING)
    selection = Selection(drop.source, drop.since, drop.until, drop.with_messages)
    turns = selection.turns().filter(arrived_at__lte=drop.requested_at)
    messages = selection.messages().filter(arrived_at__lte=drop.requested_at)
    held, damage = is_held(drop.space), Damage[Any]()
    released = drop.space.legal_holds.filter(released_at__isnull=False)
    released_before = released.count()

    for cohort_id in set(turns.values_list("cohort_id", flat=True).distinct()):
        for ids in candidates(turns.filter(cohort_id=cohort_id).exclude(held), "started_at", BATCH):
            with locked_batch(drop.space_id):
                _note_touched(drop, Turn.objects.filter(id__in=ids))
                row.update(turns=F("turns") + _drop_from_turns(drop.source, ids, damage))
    for ids in candidates(messages.exclude(held), "arrived_at", BATCH):
        with locked_batch(drop.space_id):
            _note_touched(drop, Message.objects.filter(id__in=ids))
            row.update(messages=F("messages") + _drop_from_messages(drop.source, ids, damage))

    comments = selection.comments().filter(score__created_at__lte=drop.requested_at)
    _drop_comments(drop.space, comments)
    regroup(drop.space)
    forget_changed(drop.space)
    counter = _Counter(drop.space)
    retained = {
        "turns": counter.turns(turns.filter(held)),
        "messages": counter.messages(messages.filter(held)),
    }
    retained["comments"] = comments.filter(is_held_score("score__")).count()
    retained["damaged"] = len(damage.rows)
    with locked_batch(drop.space_id):
        if released.count() != released_before:
            # What that hold kept is neither dropped nor counted as retained, so the job runs this drop again.
            return
        done = {"status": ValueDrop.Status.COMPLETED, "due_at": None, "completed_at": timezone.now()}
        if row.update(retained={name: count for name, count in retained.items() if count}, **done):
            drop.refresh_from_db()
            held_counts = {f"retained_{name}": count for name, count in drop.retained.items()}
            _write_receipt(
                drop,
                "values.dropped",
                ACTOR,
                turns=drop.turns,
                messages=drop.messages,
                damaged=",".join(damage.names) or None,
                **held_counts,
            )
    batches.empty_write_ahead_log()


def _note_touched(drop: ValueDrop, rows: QuerySet) -> None:
    """Tells Audit and intake of these rows' conversations, and deletes the packages that copy them."""
    touched = owners_of(rows)
    link_request(drop.space_id, "values.drop_requested", touched, drop_id=drop.id)
    mark_edited(touched)
    delete_packages_copying(drop.space, rows, "value_drop")


def _drop_from_turns(source: Source, ids: list[int], damage: Damage[Any]) -> int:
    space = source.space
    free = Turn.objects.filter(id__in=ids).exclude(is_held(space))
    frames = damage.readable(
        free.select_related("body").defer("body__contents"), partial(_frame_without_values, space)
    )
    rewrites = [Rewrite(turn, prepare(source, frame, {})) for turn, frame in frames if frame]
    # A damaged record cannot be rewritten, but the values that are stored beside it can still go.
    others = set(ids) - {one.turn.id for one in rewrites}
    TurnBody.objects.filter(turn__in=free.filter(id__in=others)).update(contents=None)
    ChangedRows.note(space, ChangedRows.Kind.TURNS, others)
    # A runner's notes may quote the values.
    RunNote.objects.filter(turn__in=free).delete()
    replacements.forget([rewrite.turn.id for rewrite in rewrites])
    rewrite_turns(space, rewrites, cause="value_drop", actor=ACTOR)
    return len(rewrites)


def _frame_without_values(space: Space, turn: Turn) -> Frame | None:
    """Returns None for a turn that has no values to lose."""
    frame = open_frame(space.vault, turn.turn_id, turn.body.frame)
    record = frame.record
    if not _loses_text(record) and record.content_mode != "stored":
        return None
    if record.content_mode == "stored":
        record.content_mode = "hash_only"
    elif record.content_mode == "pointer":
        # It keeps its pointers, so that an erasure can still list them, but it can no longer be replayed.
        mark_partial(record)
    # Its spans hold no value, and late spans need them to join the turn.
    return Frame(record, frame.masked, spans=frame.spans)


def _item_without_text(message: Message) -> StoredItem | None:
    """Returns None for a message that has no text to lose."""
    return item if _loses_text(item := open_message(message)) else None


def _loses_text(struct: msgspec.Struct) -> bool:
    """Removes its text, and says whether it had any."""
    before = msgspec.json.encode(struct)
    drop_text(struct)
    return msgspec.json.encode(struct) != before


def _drop_from_messages(source: Source, ids: list[UUID], damage: Damage[Any]) -> int:
    free = Message.objects.filter(id__in=ids).exclude(is_held(source.space))
    changed = [(message, item) for message, item in damage.readable(free, _item_without_text) if item]
    rewrite_messages(source.space, changed, cause="value_drop", actor=ACTOR)
    # Also for those that an earlier drop emptied, since a hold may have kept their copies then.
    for key, marks in recalled_copies.traces_of(source.space, free).items():
        recalled_copies.remove_copies(source.space, key, marks, cause="value_drop", actor=ACTOR)
    return len(changed)


def _drop_comments(space: Space, comments: QuerySet[Comment]) -> None:
    for ids in in_chunks(list(comments.values_list("pk", flat=True)), batches.BATCH):
        with locked_batch(space.id):
            free = Score.objects.filter(id__in=ids).exclude(is_held_score())
            delete_packages_with_scores(space, free, "value_drop")
            Comment.objects.filter(score__in=free).delete()


def _write_receipt(drop: ValueDrop, action: str, actor: Actor, note: str = "", **counts: Any) -> None:
    detail = {"drop_id": drop.id, "since": drop.since.isoformat(), "until": drop.until.isoformat(), **counts}
    write_receipt(
        drop.space_id, action, actor=actor, target=f"source:{drop.source_id}", detail=detail, note=note
    )

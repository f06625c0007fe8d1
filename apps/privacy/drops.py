"""Takes out the values that a source should not have sent. Frames and digests stay, and holds win."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Count, F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor, system
from apps.audit.services import write_receipt
from apps.conversations.intake import CLOCK_SKEW
from apps.conversations.models import Message
from apps.conversations.selectors import is_held, open_message
from apps.conversations.storage import rewrite_messages
from apps.core import wire
from apps.core.classified import drop_text
from apps.core.damage import Damage
from apps.core.errors import Invalid
from apps.core.text import clean_reason
from apps.privacy import batches
from apps.privacy.batches import candidates, locked_batch
from apps.privacy.erasure import replacements
from apps.privacy.exports.removal import delete_packages_copying
from apps.privacy.models import ValueDrop
from apps.spaces.models import Source
from apps.turns.ingest.preparation import prepare
from apps.turns.models import Turn, TurnBody
from apps.turns.records.frames import Frame, open_frame
from apps.turns.storage.rewriting import Rewrite, rewrite_turns

ACTOR = system("value_drop")
# Each row is decrypted and written again while intake waits.
BATCH = 100


@dataclass(frozen=True)
class Selection:
    """What a source dated from `since` to just before `until`."""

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
        cohorts = list(self.source.cohorts.filter(content_mode="stored").values_list("id", flat=True))
        return Turn.objects.filter(
            cohort_id__in=cohorts, started_at__gte=self.since, started_at__lt=self.until
        )

    def messages(self) -> QuerySet[Message]:
        if not self.with_messages:
            return Message.objects.none()
        # Nothing arrives earlier than that before its date, and arrival is what the index has.
        recent = self.source.space.messages.filter(arrived_at__gte=self.since - CLOCK_SKEW)
        return recent.filter(source=self.source, occurred_at__gte=self.since, occurred_at__lt=self.until)


class DropPreview(msgspec.Struct):
    turns: int
    messages: int
    held_turns: int
    held_messages: int


def preview_drop(selection: Selection) -> DropPreview:
    counts = {"all": Count("id"), "held": Count("id", filter=is_held(selection.source.space))}
    turns, messages = selection.turns().aggregate(**counts), selection.messages().aggregate(**counts)
    return DropPreview(
        turns["all"] - turns["held"], messages["all"] - messages["held"], turns["held"], messages["held"]
    )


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

    for cohort_id in set(turns.values_list("cohort_id", flat=True).distinct()):
        for ids in candidates(turns.filter(cohort_id=cohort_id).exclude(held), "started_at", BATCH):
            with locked_batch(drop.space_id):
                row.update(turns=F("turns") + _drop_from_turns(drop.source, ids, damage))
                delete_packages_copying(drop.space, Turn.objects.filter(id__in=ids), "value_drop")
    for ids in candidates(messages.exclude(held), "arrived_at", BATCH):
        with locked_batch(drop.space_id):
            row.update(messages=F("messages") + _drop_from_messages(drop.source, ids, damage))
            delete_packages_copying(drop.space, Message.objects.filter(id__in=ids), "value_drop")

    retained = {"turns": turns.filter(held).count(), "messages": messages.filter(held).count()}
    retained["damaged"] = len(damage.rows)
    with locked_batch(drop.space_id):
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


def _drop_from_turns(source: Source, ids: list[int], damage: Damage[Any]) -> int:
    space = source.space
    free = Turn.objects.filter(id__in=ids, cohort__content_mode="stored").exclude(is_held(space))
    frames = damage.readable(
        free.select_related("body").defer("body__contents"),
        lambda turn: open_frame(space.vault, turn.turn_id, turn.body.frame),
    )
    rewrites = [Rewrite(turn, prepare(source, _without_values(frame), {})) for turn, frame in frames]
    # A damaged record cannot be rewritten, but the values that are stored beside it can still go.
    TurnBody.objects.filter(turn__in=free.filter(id__in=set(ids) - {one.turn.id for one in rewrites})).update(
        contents=None
    )
    replacements.forget([rewrite.turn.id for rewrite in rewrites])
    rewrite_turns(space, rewrites, cause="value_drop", actor=ACTOR)
    return len(rewrites)


def _without_values(frame: Frame) -> Frame:
    """What `hash_only` would have stored, less the values that even it carries in the frame."""
    record = frame.record
    record.content_mode = "hash_only"
    drop_text(record)
    # Its spans hold no value, and late ones need them to join the turn.
    return Frame(record, frame.masked, spans=frame.spans)


def _drop_from_messages(source: Source, ids: list[UUID], damage: Damage[Any]) -> int:
    free, changed = Message.objects.filter(id__in=ids).exclude(is_held(source.space)), []
    for message, item in damage.readable(free, open_message):
        before = msgspec.json.encode(item)
        drop_text(item)
        if msgspec.json.encode(item) != before:
            changed.append((message, item))
    rewrite_messages(source.space, changed, cause="value_drop", actor=ACTOR)
    return len(changed)


def _write_receipt(drop: ValueDrop, action: str, actor: Actor, note: str = "", **counts: Any) -> None:
    detail = {"drop_id": drop.id, "since": drop.since.isoformat(), "until": drop.until.isoformat(), **counts}
    write_receipt(
        drop.space_id, action, actor=actor, target=f"source:{drop.source_id}", detail=detail, note=note
    )

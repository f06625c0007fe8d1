"""Tells from the receipts what was read: during one turn, and of one person."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from msgspec import Struct

from apps.audit.models import Receipt
from apps.conversations.models import Message
from apps.core.chunks import in_chunks
from apps.recall.receipts import READ, reads_of
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.record import TurnRecord
from apps.turns.storage.retention import live_messages

# A turn is dated by its agent's clock, and a receipt by ours.
_CLOCKS_DIFFER = timedelta(seconds=1)
_MOST_READS = 20
# An erasure looks further, since a wrong guess costs it only time.
_MOST_SKEW, _LONG_TURN = timedelta(minutes=1), timedelta(minutes=30)


class Origin(Struct):
    """A conversation that a read took events from."""

    conversation: UUID
    source: str
    events: int
    first_at: datetime


@dataclass(frozen=True)
class TurnRead:
    receipt: Receipt
    origins: list[Origin]
    # How many of its events have since expired or been erased.
    gone: int


def reads_during(space: Space, turn: Turn, record: TurnRecord) -> list[TurnRead]:
    """The packs that the record names, and its source's other reads in its conversation while it ran."""
    if not space.version_of("policy"):
        return []
    etags = {
        read.etag for read in record.reads if read.surface == "pack" and read.etag and read.etag.isalnum()
    }
    start = turn.started_at - _CLOCKS_DIFFER
    end = turn.started_at + timedelta(milliseconds=min(turn.latency_ms or 0, 10**8)) + _CLOCKS_DIFFER
    here = Receipt.objects.filter(
        chain_id=space.id, conversation_key__in=[turn.conversation_id, turn.task_id]
    )
    # Negated, so that the database reads by conversation and not by time or by action.
    meanwhile = ~Q(at__lt=start) & ~Q(at__gt=end)
    own = here.filter(
        meanwhile | Q(detail__etag__in=list(etags)), detail__source_id=str(turn.cohort.source_id)
    )
    latest: dict[object, Receipt] = {}
    for receipt in sorted(own, key=lambda receipt: receipt.seq):
        etag = receipt.detail.get("etag")
        # A record that names its packs is believed. One from spans may name none.
        is_another_turns = etag and etags and etag not in etags
        is_a_later_repeat = etag in latest and receipt.at > end
        if receipt.action == READ and not (is_another_turns or is_a_later_repeat):
            latest[etag or receipt.seq] = receipt
    return _with_origins(space, sorted(latest.values(), key=lambda receipt: receipt.seq)[:_MOST_READS])


def conversations_during(space: Space, read: Receipt) -> set[UUID]:
    """For a read that named no conversation or task: those in which its source had a turn running."""
    turns = space.turns.filter(
        cohort__source_id=read.detail["source_id"],
        started_at__range=(read.at - _LONG_TURN, read.at + _MOST_SKEW),
    )
    return {
        conversation
        for conversation, started_at, latency in turns.values_list(
            "conversation_id", "started_at", "latency_ms"
        )
        if latency is None or latency / 1000 >= (read.at - _MOST_SKEW - started_at).total_seconds()
    }


def _with_origins(space: Space, receipts: list[Receipt]) -> list[TurnRead]:
    stored = {
        str(row[0]): row[1:]
        for ids in in_chunks({item_id for receipt in receipts for item_id in receipt.item_ids})
        for row in live_messages(space)
        .filter(id__in=ids)
        .values_list("id", "occurred_at", "conversation_id", "source__name")
    }
    reads = []
    for receipt in receipts:
        origins: dict[object, Origin] = {}
        rows = sorted(stored[item_id] for item_id in receipt.item_ids if item_id in stored)
        for at, conversation, source in rows:
            origins.setdefault((conversation, source), Origin(conversation, source, 0, at)).events += 1
        reads.append(TurnRead(receipt, list(origins.values()), len(receipt.item_ids) - len(rows)))
    return reads


class Reader(Struct):
    """A source that was given some of a person's history, under one purpose."""

    source: str
    audience: str
    purpose: str
    reads: int
    first_at: datetime
    last_at: datetime


def readers_of(
    space: Space, handle_keys: Collection[UUID], conversation_keys: Collection[UUID]
) -> list[Reader]:
    """Those who read about one of these handles, or who got a message of these conversations by another."""
    if not space.version_of("policy"):
        return []
    receipts = {one.seq: one for one in reads_of(space, handle_keys)}
    messages = Message.objects.filter(conversation_id__in=conversation_keys)
    own = set(map(str, messages.values_list("id", flat=True)))
    receipts |= {
        one.seq: one for one in reads_of(space, conversation_keys) if not own.isdisjoint(one.item_ids)
    }
    readers: dict[tuple[str, str, str], Reader] = {}
    for _seq, receipt in sorted(receipts.items()):
        who = (
            receipt.actor_label,
            receipt.detail.get("actor_audience", ""),
            receipt.detail.get("purpose", ""),
        )
        reader = readers.setdefault(who, Reader(*who, 0, receipt.at, receipt.at))
        reader.reads, reader.last_at = reader.reads + 1, receipt.at
    return list(readers.values())

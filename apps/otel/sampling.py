"""Samples the turns whose conversation never came.

A kept turn cannot be unkept, so sampling one before its conversation is known would keep more than the rate.
"""

from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.core.db import bulk
from apps.otel.models import UndecidedSample
from apps.spaces.models import Space
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Turn
from apps.turns.storage.keeping import keep, lock_keeping
from apps.turns.storage.retention import in_sample, live_turns

PATIENCE = timedelta(minutes=10)
BATCH = 1000


def defer_sample(space: Space, turns: Iterable[Prepared]) -> None:
    """Puts off the sampling of turns that have no conversation yet, in the transaction that stores them."""
    rate = space.recording.sample_rate
    undecided = [
        turn.record.turn_id for turn in turns if not turn.may_be_sampled and in_sample(turn.anchor.key, rate)
    ]
    if undecided:
        rows = space.turns.filter(turn_id__in=undecided).order_by("id").values_list("id", flat=True)
        bulk.insert_new(UndecidedSample, [{"turn_id": row} for row in rows])


def settle_samples() -> None:
    due = UndecidedSample.objects.filter(turn__arrived_at__lte=timezone.now() - PATIENCE)
    for space in Space.objects.filter(id__in=due.values("turn__space_id")):
        while rows := list(due.filter(turn__space=space).values_list("turn_id", flat=True)[:BATCH]):
            _settle(space, rows)


@transaction.atomic
def _settle(space: Space, rows: list[int]) -> None:
    lock_keeping(space)
    short = live_turns(space).filter(id__in=rows, kept_at=None).values_list("id", "conversation_id")
    sampled = [row for row, key in short if in_sample(key, space.recording.sample_rate)]
    keep(space, Turn.objects.filter(id__in=sampled), Turn.KeptReason.SAMPLE)
    UndecidedSample.objects.filter(turn_id__in=rows).delete()

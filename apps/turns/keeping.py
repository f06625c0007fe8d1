"""Moves turns to the kept tier."""

from collections.abc import Collection, Sequence
from typing import Literal
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.models import Chain
from apps.audit.services import write_receipt
from apps.conversations.selectors import belonging_to, with_aliases
from apps.core import bulk
from apps.core.locks import lock, lock_content
from apps.spaces.models import Space
from apps.turns import index
from apps.turns.frames import open_record_json
from apps.turns.models import IndexEntry, Turn
from apps.turns.retention import live_messages, live_turns

PromotionReason = Literal["complaint", "bug_report", "review", "other"]


class PromotionResult(msgspec.Struct):
    promoted: int
    already_kept: int
    not_found: int


@transaction.atomic
def promote(
    space: Space,
    *,
    conversation_key: UUID | None = None,
    turn_ids: Collection[str] = (),
    reason: PromotionReason,
    note: str = "",
    keep_later_turns: bool = False,
    actor: Actor,
) -> PromotionResult:
    """Keeps a conversation or task, these turns, or both, for `kept_days` from now."""
    lock_keeping(space)
    keys = with_aliases([conversation_key]) if conversation_key else set()
    chosen = live_turns(space).filter(belonging_to(keys) | Q(turn_id__in=turn_ids))
    found = list(chosen.values_list("turn_id", flat=True))
    promoted = keep(space, chosen, Turn.KeptReason.PROMOTION)

    if found or live_messages(space).filter(belonging_to(keys)).exists():
        facts = {"promoted_at": timezone.now()} | ({"keeps_later_turns": True} if keep_later_turns else {})
        space.conversations.filter(id__in=keys).update(**facts)
        write_receipt(
            space.id,
            "turns.promoted",
            actor=actor,
            target=f"conversation:{conversation_key}" if conversation_key else "turns",
            conversation_key=conversation_key,
            item_ids=sorted(found),
            detail={"reason": reason, "promoted": promoted, "already_kept": len(found) - promoted},
            note=note,
        )
    return PromotionResult(promoted, len(found) - promoted, len(set(turn_ids).difference(found)))


def lock_keeping(space: Space) -> None:
    """Holds off sweeps and seals, and lets one transaction at a time change tiers. Intake goes on."""
    lock_content(space.id, shared=True)
    lock(f"keeping:{space.id}")


def keep(space: Space, turns: QuerySet[Turn], reason: Turn.KeptReason) -> int:
    """Restarts `kept_days` for all of them, under `lock_keeping`. Returns how many were not yet kept."""
    now = Chain.objects.get(id=space.id).on_open_day(timezone.now())
    fresh = turns.filter(kept_at=None).select_related("cohort", "body").defer("body__contents")
    entries = [
        index.entry_row(
            turn.id,
            turn.cohort,
            turn.turn_id,
            turn.started_at,
            now,
            open_record_json(space.vault, turn.turn_id, turn.body.frame),
        )
        for turn in fresh.iterator()
    ]
    bulk.insert_new(IndexEntry, entries)
    for rows in _in_chunks([entry["row_id"] for entry in entries]):
        Turn.objects.filter(id__in=rows).update(kept_at=now)
    turns.filter(kept_at__isnull=False).update(kept_since=now, kept_reason=reason)
    return len(entries)


def _in_chunks(ids: Sequence[int], size: int = 10_000) -> list[Sequence[int]]:
    return [ids[start : start + size] for start in range(0, len(ids), size)]

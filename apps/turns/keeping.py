"""Moves turns to the kept tier."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Literal
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Chain
from apps.audit.services import write_receipt
from apps.conversations.selectors import belonging_to, in_chunks, with_aliases
from apps.core import bulk
from apps.core.errors import Invalid
from apps.core.locks import lock, lock_content
from apps.core.masking import mask_text
from apps.spaces.models import Space
from apps.turns import index
from apps.turns.frames import open_record_json
from apps.turns.models import IndexEntry, Promotion, Turn
from apps.turns.retention import live_messages, live_turns

PromotionReason = Literal["complaint", "bug_report", "review", "other"]
MAX_TICKET = 100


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
    ticket: str = "",
    keep_later_turns: bool = False,
    actor: Actor,
) -> PromotionResult:
    """Keeps a conversation or task, these turns, or both, for `kept_days` from now."""
    note, ticket = mask_text(note.strip(), {}), clean_ticket(ticket)
    lock_keeping(space)
    keys = with_aliases([conversation_key]) if conversation_key else set()
    chosen = live_turns(space).filter(belonging_to(keys) | Q(space=space, turn_id__in=turn_ids))
    found = list(chosen.values_list("turn_id", "conversation_id", "task_id"))
    promoted = keep(space, chosen, Turn.KeptReason.PROMOTION)
    found_ids = sorted(turn_id for turn_id, _conversation, _task in found)
    result = PromotionResult(promoted, len(found) - promoted, len(set(turn_ids).difference(found_ids)))

    # By conversation, how many turns. None stands for the one that is promoted whole.
    counts = Counter(
        None if keys & {conversation, task} else conversation for _id, conversation, task in found
    )
    if None not in counts and live_messages(space).filter(belonging_to(keys)).exists():
        counts[None] = 0
    if not counts:
        return result

    now = timezone.now()
    whole = _promote_whole(space, keys, conversation_key, now, keep_later_turns) if None in counts else None
    Promotion.objects.bulk_create(
        Promotion(
            space=space,
            conversation_id=key or whole,
            whole=key is None,
            turns=count,
            reason=reason,
            note=note,
            ticket=ticket,
            ticket_key=ticket_key(space, ticket) if ticket else None,
            actor_label=actor.label,
            created_at=now,
        )
        for key, count in counts.items()
    )
    write_receipt(
        space.id,
        "turns.promoted",
        actor=actor,
        target=f"conversation:{conversation_key}" if conversation_key else "turns",
        conversation_key=conversation_key or (next(iter(counts)) if len(counts) == 1 else None),
        item_ids=found_ids,
        detail={
            "reason": reason,
            "promoted": result.promoted,
            "already_kept": result.already_kept,
            "keeps_later_turns": keep_later_turns or None,
        },
        note=ticket_note(ticket, note),
    )
    return result


def _promote_whole(space: Space, keys: set[UUID], asked: UUID | None, now: datetime, later: bool) -> UUID:
    """Returns the conversation to list it under: an alias has no row of its own."""
    conversations = space.conversations.filter(id__in=keys)
    conversations.update(promoted_at=now, **({"keeps_later_turns": True} if later else {}))
    space.promotions.filter(conversation_id__in=keys).update(renewed=True)
    return min(conversations.values_list("id", flat=True), key=lambda key: (key != asked, key))


def clean_ticket(ticket: str) -> str:
    """A help desk's reference, masked like any other text that a person types."""
    ticket = mask_text(" ".join(ticket.split()), {})
    if len(ticket) > MAX_TICKET:
        raise Invalid("ticket", _("write at most %(most)d characters") % {"most": MAX_TICKET})
    return ticket


def ticket_key(space: Space, ticket: str) -> UUID:
    """The same for `#ZD-1042` and `zd 1042`."""
    return space.vault.keyed_hash("ticket", "".join(filter(str.isalnum, ticket.casefold())))


def ticket_note(ticket: str, note: str) -> str:
    """Both, as the one note of a receipt."""
    return f"[{ticket}] {note}".strip() if ticket else note


def lock_keeping(space: Space) -> None:
    """Holds off sweeps and seals, and lets one transaction at a time change tiers. Intake goes on."""
    lock_content(space.id, shared=True)
    lock(f"keeping:{space.id}")


def keep(space: Space, turns: QuerySet[Turn], reason: Turn.KeptReason) -> int:
    """Restarts `kept_days` for all of them, under `lock_keeping`. Returns how many were not yet kept."""
    now = Chain.objects.get(id=space.id).on_open_day(timezone.now())
    fresh = turns.filter(kept_at=None)
    # Before any record is read: a rewrite that saw its turn as not kept would leave no receipt.
    unkept = Turn.objects.filter(id__in=fresh.values("id"))
    list(unkept.order_by("turn_id").select_for_update().values_list("id"))
    fresh = fresh.select_related("cohort", "body").defer("body__contents")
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
    for rows in in_chunks([entry["row_id"] for entry in entries]):
        Turn.objects.filter(id__in=rows).update(kept_at=now)
    turns.filter(kept_at__isnull=False).update(kept_since=now, kept_reason=reason)
    return len(entries)

"""Moves turns to the kept tier."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Chain
from apps.audit.services import Act, write_receipts
from apps.conversations.selectors import alias_groups, belonging_to
from apps.core.chunks import in_chunks
from apps.core.db import bulk
from apps.core.db.locks import lock, lock_content
from apps.core.errors import Invalid
from apps.core.masking import mask_text
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Promotion, Turn
from apps.turns.records.frames import open_record_json
from apps.turns.storage import index
from apps.turns.storage.retention import live_messages, live_turns

PromotionReason = Literal["complaint", "bug_report", "review", "other"]
MAX_TICKET = 100


class PromotionResult(msgspec.Struct):
    promoted: int
    already_kept: int
    not_found: int


@dataclass(frozen=True)
class Wanted:
    """A conversation or task, some turns, or both."""

    conversation_key: UUID | None = None
    turn_ids: Collection[str] = ()
    ticket: str = ""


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
    wanted = [Wanted(conversation_key, turn_ids, ticket)]
    return promote_all(
        space, wanted, reason=reason, note=note, keep_later_turns=keep_later_turns, actor=actor
    )[0]


@transaction.atomic
def promote_all(
    space: Space,
    wanted: Sequence[Wanted],
    *,
    reason: PromotionReason,
    note: str,
    keep_later_turns: bool,
    actor: Actor,
) -> list[PromotionResult]:
    """As if one after another, each with its own receipt, but in the same few queries for any number."""
    note, tickets = mask_text(note.strip(), {}), [clean_ticket(one.ticket) for one in wanted]
    lock_keeping(space)
    promoting = _Promoting(space, wanted, reason, note, keep_later_turns, actor)
    keep(space, promoting.chosen, Turn.KeptReason.PROMOTION)
    results = [promoting.add(one, ticket) for one, ticket in zip(wanted, tickets, strict=True)]
    promoting.save()
    return results


class _Promoting:
    """Reads what several promotions cover before any turn is kept, then gathers their rows and receipts."""

    def __init__(
        self,
        space: Space,
        wanted: Sequence[Wanted],
        reason: PromotionReason,
        note: str,
        keep_later_turns: bool,
        actor: Actor,
    ) -> None:
        self.space, self.reason, self.note, self.actor = space, reason, note, actor
        self.keep_later_turns, self.now = keep_later_turns, timezone.now()
        self.groups = alias_groups(one.conversation_key for one in wanted if one.conversation_key)
        named = [turn_id for one in wanted for turn_id in one.turn_ids]
        self.chosen = live_turns(space).filter(belonging_to(self.groups) | Q(space=space, turn_id__in=named))
        self.turns = list(self.chosen.values_list("turn_id", "conversation_id", "task_id", "kept_at"))
        self.unkept = {turn_id for turn_id, _conversation, _task, kept_at in self.turns if not kept_at}
        messages = live_messages(space).filter(belonging_to(self.groups))
        self.with_messages = set(
            chain.from_iterable(messages.values_list("conversation_id", "task_id").distinct())
        )
        # An alias has no row of its own to be listed under.
        self.with_rows = set(space.conversations.filter(id__in=self.groups).values_list("id", flat=True))
        self.promotions: list[Promotion] = []
        self.acts: list[Act] = []
        self.whole: set[UUID] = set()

    def add(self, one: Wanted, ticket: str) -> PromotionResult:
        asked, turn_ids = one.conversation_key, set(one.turn_ids)
        keys = self.groups[asked] if asked else set()
        # By turn id, its conversation. None stands for the one that is promoted whole.
        found = {
            turn_id: None if inside else conversation
            for turn_id, conversation, task, _kept_at in self.turns
            if (inside := conversation in keys or task in keys) or turn_id in turn_ids
        }
        promoted = len(self.unkept.intersection(found))
        self.unkept.difference_update(found)
        result = PromotionResult(promoted, len(found) - promoted, len(turn_ids - found.keys()))

        counts = Counter(found.values())
        if keys & self.with_messages:
            counts.setdefault(None, 0)
        if None in counts:
            self.whole |= keys
            for earlier in self.promotions:
                earlier.renewed |= earlier.conversation_id in keys
        for key, count in counts.items():
            listed_under = key or (asked if asked and asked in self.with_rows else min(keys & self.with_rows))
            self.promotions.append(self._promotion(listed_under, count, ticket, whole=key is None))
        if counts:
            detail = {
                "reason": self.reason,
                "promoted": promoted,
                "already_kept": result.already_kept,
                "keeps_later_turns": self.keep_later_turns or None,
            }
            target = f"conversation:{asked}" if asked else "turns"
            about = asked or (next(iter(counts)) if len(counts) == 1 else None)
            self.acts.append(
                Act("turns.promoted", target, detail, ticket_note(ticket, self.note), sorted(found), about)
            )
        return result

    def _promotion(self, key: UUID, turns: int, ticket: str, *, whole: bool) -> Promotion:
        return Promotion(
            space=self.space,
            conversation_id=key,
            whole=whole,
            turns=turns,
            reason=self.reason,
            note=self.note,
            ticket=ticket,
            ticket_key=ticket_key(self.space, ticket) if ticket else None,
            actor_label=self.actor.label,
            created_at=self.now,
        )

    def save(self) -> None:
        later = {"keeps_later_turns": True} if self.keep_later_turns else {}
        self.space.conversations.filter(id__in=self.whole).update(promoted_at=self.now, **later)
        self.space.promotions.filter(conversation_id__in=self.whole).update(renewed=True)
        Promotion.objects.bulk_create(self.promotions)
        write_receipts(self.space.id, self.acts, actor=self.actor)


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

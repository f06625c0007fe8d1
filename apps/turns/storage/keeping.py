"""Moves turns to the kept tier."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import chain
from typing import Literal
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import Act, chain_of, write_receipts
from apps.conversations.receipt_links import link_receipts
from apps.conversations.selectors import alias_groups, belonging_to
from apps.core.chunks import in_chunks
from apps.core.damage import Damage
from apps.core.db import bulk
from apps.core.db.locks import lock, lock_content
from apps.core.errors import Invalid
from apps.core.masking import mask_text
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Promotion, Turn
from apps.turns.records.frames import open_record_json
from apps.turns.storage import index
from apps.turns.storage.families import complaints_without_family, kept_without_family, relatives_of
from apps.turns.storage.macs import changing
from apps.turns.storage.retention import live_messages, live_turns

PromotionReason = Literal["complaint", "bug_report", "review", "other"]
MAX_TICKET = 100
_FAMILIES_AT_ONCE = 50


class PromotionResult(msgspec.Struct, omit_defaults=True):
    promoted: int
    already_kept: int
    not_found: int
    # The ids of the turns that could not be kept, because their records cannot be read.
    damaged: list[str] = []


@dataclass(frozen=True)
class Wanted:
    """What one promotion should keep: a conversation or task, some single turns, or both."""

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
    """Keeps a conversation or task, these turns, or both, for `kept_days` from now, or `complaint_days`."""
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
    """Acts as if it promoted one after another, each with its own receipt, but takes only a few queries."""
    note, tickets = mask_text(note.strip(), {}), [clean_ticket(one.ticket) for one in wanted]
    lock_keeping(space)
    promoting = _Promoting(space, wanted, reason, note, keep_later_turns, actor)
    keep_them = partial(keep, space, reason=Turn.KeptReason.PROMOTION, as_complaint=reason == "complaint")
    promoting.damaged = {turn.turn_id for turn in keep_them(promoting.chosen)}
    named = promoting.chosen.filter(turn_id__in=[turn_id for one in wanted for turn_id in one.turn_ids])
    for row_ids in in_chunks(relatives_of(named, among=live_turns(space))):
        keep_them(Turn.objects.filter(id__in=row_ids))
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
        # A promotion must be listed under a key that has a `Conversation` row, and an alias may have none.
        self.with_rows = set(space.conversations.filter(id__in=self.groups).values_list("id", flat=True))
        self.promotions: list[Promotion] = []
        self.acts: list[Act] = []
        self.whole: set[UUID] = set()
        self.damaged: set[str] = set()

    def add(self, one: Wanted, ticket: str) -> PromotionResult:
        asked, turn_ids = one.conversation_key, set(one.turn_ids)
        keys = self.groups[asked] if asked else set()
        # This maps each turn's id to its conversation, or to None if it is in the conversation that is
        # promoted whole.
        found = {
            turn_id: None if inside else conversation
            for turn_id, conversation, task, _kept_at in self.turns
            if (inside := conversation in keys or task in keys) or turn_id in turn_ids
        }
        not_found, damaged = len(turn_ids - found.keys()), sorted(self.damaged.intersection(found))
        found = {turn_id: key for turn_id, key in found.items() if turn_id not in self.damaged}
        promoted = len(self.unkept.intersection(found))
        self.unkept.difference_update(found)
        result = PromotionResult(promoted, len(found) - promoted, not_found, damaged)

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
                "damaged": ",".join(damaged) or None,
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
        marks: dict[str, object] = {"promoted_at": self.now}
        if self.keep_later_turns:
            marks["keeps_later_turns"] = True
        if self.reason == "complaint":
            marks["complaint_at"] = self.now
        self.space.conversations.filter(id__in=self.whole).update(**marks)
        earlier = self.space.promotions.filter(conversation_id__in=self.whole)
        recording = self.space.recording
        if recording.days_for(self.reason) < recording.days_for_complaints:
            earlier = earlier.exclude(reason="complaint")
        earlier.update(renewed=True)
        Promotion.objects.bulk_create(self.promotions)
        receipts = write_receipts(self.space.id, self.acts, actor=self.actor)
        owners = {turn_id: (conversation, task) for turn_id, conversation, task, _kept_at in self.turns}
        link_receipts((one, [key for turn_id in one.item_ids for key in owners[turn_id]]) for one in receipts)


def clean_ticket(ticket: str) -> str:
    """A help desk's reference, masked like any other text that a person types."""
    ticket = mask_text(" ".join(ticket.split()), {})
    if len(ticket) > MAX_TICKET:
        raise Invalid("ticket", _("write at most %(most)d characters") % {"most": MAX_TICKET})
    return ticket


def ticket_key(space: Space, ticket: str) -> UUID:
    """A key to search by, which is the same for `#ZD-1042` and `zd 1042`."""
    return space.vault.keyed_hash("ticket", "".join(filter(str.isalnum, ticket.casefold())))


def ticket_note(ticket: str, note: str) -> str:
    """Joins the ticket and the note, because a receipt has only one note."""
    return f"[{ticket}] {note}".strip() if ticket else note


def lock_keeping(space: Space) -> None:
    """Makes sweeps, sealing and other changes of tier wait for this transaction. It does not block intake."""
    lock_content(space.id, shared=True)
    lock(f"keeping:{space.id}")


def keep_families(space: Space, *, within: timedelta) -> None:
    """Keeps the rest of the family of each turn that was kept `within` this time.

    Intake cannot, because a sub-turn ends, and so arrives, before the turn around it.
    """
    since = timezone.now() - within
    for find, missing, reason, as_complaint in (
        (complaints_without_family, Q(complaint_at=None), Turn.KeptReason.PROMOTION, True),
        (kept_without_family, Q(kept_at=None), Turn.KeptReason.FAMILY, False),
    ):
        for row_ids in in_chunks(find(space, since), _FAMILIES_AT_ONCE):
            with transaction.atomic():
                lock_keeping(space)
                relatives = relatives_of(Turn.objects.filter(id__in=row_ids), among=space.turns.all())
                for ids in in_chunks(relatives):
                    keep(space, Turn.objects.filter(missing, id__in=ids), reason, as_complaint=as_complaint)


def keep(
    space: Space, turns: QuerySet[Turn], reason: Turn.KeptReason, *, as_complaint: bool = False
) -> list[Turn]:
    """Keeps these turns for `kept_days` from now, or `complaint_days`. Needs `lock_keeping`.

    Returns the damaged turns that it could not keep, because their records cannot be indexed.
    """
    now, damage = chain_of(space.id).on_open_day(timezone.now()), Damage[Turn]()
    clocks = {"kept_since": now, "complaint_at": now} if as_complaint else {"kept_since": now}

    def entry_of(turn: Turn) -> bulk.Row:
        record_json = open_record_json(space.vault, turn.turn_id, turn.body.frame)
        return index.entry_row(
            turn.id,
            turn.cohort,
            turn.turn_id,
            turn.started_at,
            now,
            record_json,
            in_summary=bool(turn.own_build),
        )

    # The rows are locked before any record is read. A rewrite that saw its turn as not kept leaves no receipt.
    with changing(turns) as chunks:
        for chunk in chunks:
            fresh = chunk.filter(kept_at=None).select_related("body").defer("body__contents")
            entries = [entry for _turn, entry in damage.readable(fresh.prefetch_related("cohort"), entry_of)]
            bulk.insert_new(IndexEntry, entries)
            Turn.objects.filter(id__in=[entry["row_id"] for entry in entries]).update(kept_at=now)
            chunk.filter(kept_at__isnull=False).update(**clocks, kept_reason=reason)
    return damage.rows

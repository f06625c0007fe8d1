"""Promotes what the desk found, and lists the promotions made on any page or through the API."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.audit.actors import Actor
from apps.complaints.id_lists import Listed
from apps.complaints.lookup import Finding, look_up_rows
from apps.complaints.summaries import days_until
from apps.core.chunks import in_weighed_chunks
from apps.core.db.paging import Page, paginate
from apps.spaces.models import Space
from apps.turns.models import Promotion
from apps.turns.storage.keeping import PromotionReason, PromotionResult, Wanted, promote, promote_all
from apps.turns.storage.retention import promotion_ends

NEWEST_FIRST = ("-created_at", "-id")
CONVERSATIONS_AT_ONCE, TURNS_AT_ONCE = 50, 500


@dataclass(frozen=True)
class Grounds:
    """Why conversations are kept."""

    reason: PromotionReason
    ticket: str = ""
    note: str = ""
    keep_later_turns: bool = False


@dataclass
class Outcome:
    """One row of a list. It has no result until the list is promoted."""

    finding: Finding
    ticket: str
    lines: tuple[int, ...]
    result: PromotionResult | None = None


def promote_each(space: Space, keys: Collection[UUID], grounds: Grounds, *, actor: Actor) -> PromotionResult:
    """Promotes each conversation in its own transaction, with its own receipt."""
    return _total([promote(space, conversation_key=key, actor=actor, **vars(grounds)) for key in keys])


def _total(results: Sequence[PromotionResult]) -> PromotionResult:
    return PromotionResult(
        sum(one.promoted for one in results),
        sum(one.already_kept for one in results),
        0,
        [turn_id for one in results for turn_id in one.damaged],
    )


def match_list(space: Space, entries: Sequence[Listed], *, actor: Actor) -> list[Outcome]:
    findings = look_up_rows(space, [[entry.text, *entry.fallbacks] for entry in entries], actor=actor)
    return [
        Outcome(finding, entry.ticket, entry.lines) for finding, entry in zip(findings, entries, strict=True)
    ]


def promote_list(
    space: Space, entries: Sequence[Listed], shown: Collection[UUID], grounds: Grounds, *, actor: Actor
) -> list[Outcome]:
    """Promotes only the conversations that the preview showed. A row's ticket replaces the one in `grounds`."""
    outcomes = match_list(space, entries, actor=actor)
    for outcome in outcomes:
        finding = outcome.finding
        finding.conversations = [found for found in finding.conversations if not found.keys.isdisjoint(shown)]
        outcome.ticket = outcome.ticket or grounds.ticket
    together = partial(
        promote_all, reason=grounds.reason, note=grounds.note, keep_later_turns=grounds.keep_later_turns
    )
    results = (result for batch in _in_batches(outcomes) for result in together(space, batch, actor=actor))
    for outcome in outcomes:
        if count := len(outcome.finding.conversations):
            outcome.result = _total(list(islice(results, count)))
    return outcomes


def _in_batches(outcomes: Sequence[Outcome]) -> Iterator[list[Wanted]]:
    """Splits the work into transactions that are short enough not to delay intake."""
    found = [(one, outcome.ticket) for outcome in outcomes for one in outcome.finding.conversations]
    for batch in in_weighed_chunks(
        found,
        lambda pair: pair[0].turns + pair[0].sub_turns,
        size=CONVERSATIONS_AT_ONCE,
        weight=TURNS_AT_ONCE,
    ):
        yield [Wanted(one.key, ticket=ticket) for one, ticket in batch]


def warning_days(space: Space) -> int:
    """How long before its end a promotion is flagged: a week, or a third of a short `kept_days`."""
    return min(7, space.recording.kept_days // 3)


@dataclass(frozen=True)
class Standing:
    """A promotion, and how long it has left under the document in force."""

    promotion: Promotion
    expires_at: datetime
    days_left: int
    expiring: bool


def standing_of(space: Space, promotion: Promotion) -> Standing:
    own_end = promotion.created_at + timedelta(days=space.recording.days_for(promotion.reason))
    # An earlier complaint may keep the whole conversation for longer than this promotion does.
    complaint_at = None if promotion.renewed else promotion.conversation.complaint_at
    expires_at = max([own_end, *promotion_ends(space.recording, None, complaint_at)])
    days_left = days_until(expires_at)
    return Standing(promotion, expires_at, days_left, 0 < days_left <= warning_days(space))


def expiring(space: Space) -> QuerySet[Promotion]:
    now, warning = timezone.now(), timedelta(days=warning_days(space))
    lapsed, complaints_lapsed = (
        now - timedelta(days=days)
        for days in (space.recording.kept_days, space.recording.days_for_complaints)
    )
    is_complaint = Q(reason=Promotion.Reason.COMPLAINT)
    ending = space.promotions.filter(
        is_complaint & Q(created_at__gt=complaints_lapsed, created_at__lte=complaints_lapsed + warning)
        | ~is_complaint & Q(created_at__gt=lapsed, created_at__lte=lapsed + warning)
    )
    outlasted = Q(conversation__complaint_at__gt=complaints_lapsed + warning)
    return ending.filter(renewed=False, conversation__held=False).exclude(outlasted)


def list_promotions(
    space: Space, *, ticket: UUID | None, only_expiring: bool, cursor: str | None
) -> Page[Standing]:
    """`ticket` comes from `keeping.ticket_key`."""
    rows = expiring(space) if only_expiring else space.promotions.all()
    if ticket:
        rows = rows.filter(ticket_key=ticket)
    page = paginate(
        rows.select_related("conversation"), ("created_at", "id") if only_expiring else NEWEST_FIRST, cursor
    )
    return Page([standing_of(space, promotion) for promotion in page.items], page.next_cursor)


def history_of(space: Space, keys: Collection[UUID]) -> list[Promotion]:
    promotions = space.promotions.filter(conversation_id__in=keys).select_related("conversation")
    return list(promotions.order_by(*NEWEST_FIRST)[:50])

from datetime import date
from typing import Any, Literal
from uuid import UUID

import msgspec
from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.audit.models import Receipt
from apps.audit.selectors import ReceiptFilter, as_checkable, search_receipts
from apps.conversations.handles import Handle
from apps.core import wire
from apps.core.crypto.vault import ORGANISATION
from apps.core.days import day_of, start_of
from apps.core.errors import Invalid
from apps.core.wire import Id, Moment, Name, Wire
from apps.evidence.checks import check_while_waiting
from apps.evidence.parts import MESSAGES, TURNS
from apps.evidence.stamps import StampCheck
from apps.privacy.history import conversations_of_turn, history_of
from apps.privacy.targets import Target, conversation_target, named_target, task_target
from apps.spaces.models import Key, Space


class ReceiptView(Struct, kw_only=True):
    # `hash` is the SHA-256 of the RFC 8785 form of the members from here to `prev_hash`.
    version: int
    receipt_id: str
    chain_id: str
    seq: int
    at: str
    kind: str
    action: str
    actor: dict[str, str]
    target: str
    conversation_key: str | None
    item_ids: list[str]
    detail: dict[str, str]
    note_digest: str | None
    prev_hash: str

    hash: str
    note: dict[str, str] | None

    # These repeat the facts above under the names that the protocol uses.
    read_at: str
    day: date
    surface: str
    purpose: str | None
    source_id: UUID | None
    person_id: str | None
    person_label: str | None
    # The audience of the key's source at the time. Null for people, jobs and the receipts of earlier releases.
    audience: str | None
    slice: int = 0
    # These are always null: a receipt never holds a sender's own ids, and this server has no profiles.
    conversation_id: None = None
    task_id: None = None
    profile_id: None = None


class ReceiptListing(Listing[ReceiptView]):
    # For a search by conversation, task, turn or handle: what its receipts cannot tell.
    caveats: list[str] = []


class ReceiptQuery(PageQuery):
    kind: Name | None = None
    action: Name | None = None
    actor_id: Name | None = None
    target: Name | None = None
    source_id: UUID | None = None
    conversation_key: UUID | None = None
    since: Moment | None = None
    until: Moment | None = None
    order: Literal["newest", "oldest"] = "newest"


class ReceiptSearch(ReceiptQuery):
    """The members that identify a customer, which are taken only in a body."""

    conversation_id: Id | None = None
    task_id: Id | None = None
    turn_id: Id | None = None
    handle: Handle | None = None
    profile_id: Id | None = None


class DayQuery(Wire):
    day: date


class Verification(Struct):
    day: date
    valid: bool
    receipts: int
    heads: list[dict[str, Any]]
    # This lists at most the first 100 breaks. `break_count` counts them all.
    breaks: list[dict[str, Any]]
    break_count: int
    # Null until the day is sealed.
    anchored_root: str | None
    root_matches: bool | None
    anchor_locked: bool | None
    # Null when the day has too many kept turns or messages to open within a request.
    turns: dict[str, int] | None
    messages: dict[str, int] | None
    # Null until the day is sealed. A late or missing stamp is no break, so it leaves `valid` true.
    stamp: StampCheck | None
    # This is always null. The console keeps no second copy of a root, but you can keep one from the
    # `audit.root` event.
    anchor_copy_matches: None = None


def _subjects(space: Space, search: ReceiptSearch) -> list[Target] | None:
    """None when the body names no conversation, task, turn or customer."""
    if search.profile_id:
        raise Invalid("body.profile_id", "this server keeps no profiles; filter by conversation_id or handle")
    subjects = []
    if search.conversation_id:
        subjects.append(conversation_target(space, search.conversation_id))
    if search.task_id:
        subjects.append(task_target(space, search.task_id))
    if search.handle:
        subjects.append(named_target(space, search.handle, "body.handle"))
    if search.turn_id:
        return subjects + conversations_of_turn(space, [search.turn_id])
    return subjects or None


def _search(
    space: Space, chain_id: UUID, search: ReceiptQuery, root: str, subjects: list[Target] | None = None
) -> ReceiptListing:
    wire.check_moment(search.since, f"{root}.since")
    wire.check_moment(search.until, f"{root}.until")
    if search.conversation_key:
        subjects = [*(subjects or []), Target("conversation", search.conversation_key)]
    history = None if subjects is None else history_of(space, subjects)
    keys = Key.objects.filter(source__space=space)
    wanted = ReceiptFilter(
        actor_id=search.actor_id or "",
        action=search.action or "",
        kind=search.kind or "",
        target=search.target or "",
        among=history.seqs if history else None,
        source_id=search.source_id,
        source_key_ids=list(keys.filter(source_id=search.source_id).values_list("id", flat=True))
        if search.source_id
        else [],
        since=search.since,
        until=search.until,
    )
    page = search_receipts(
        chain_id, wanted, search.cursor, search.limit, oldest_first=search.order == "oldest"
    )
    sources = dict(
        keys.filter(id__in={receipt.actor_id for receipt in page.items}).values_list("id", "source_id")
    )
    views = [
        _view(receipt, checkable, sources.get(receipt.actor_id))
        for receipt, checkable in zip(page.items, as_checkable(page.items), strict=True)
    ]
    return ReceiptListing(views, page.next_cursor, history.caveats if history else [])


def _view(receipt: Receipt, checkable: dict[str, Any], source_id: UUID | None) -> ReceiptView:
    is_read, by_person = receipt.kind == Receipt.Kind.QUALITY, receipt.actor_kind == "person"
    return ReceiptView(
        **checkable,
        read_at=checkable["at"],
        day=day_of(receipt.at),
        surface=receipt.detail.get("surface", "turn" if is_read else "console"),
        purpose=receipt.detail.get("purpose", "quality" if is_read else None),
        source_id=source_id,
        audience=receipt.detail.get("actor_audience"),
        person_id=receipt.actor_id if by_person else None,
        person_label=receipt.actor_label if by_person else None,
    )


def _verification(chain_id: UUID, day: date) -> Verification:
    wire.check_moment(start_of(day), "query.day")
    report = check_while_waiting(chain_id, day)
    anchored = report.sealed and report.sealed["receipts"]
    return Verification(
        day=day,
        valid=not report.break_count,
        receipts=report.receipts["count"],
        heads=report.receipts["heads"],
        breaks=[{"slice": 0, "seq": None} | msgspec.to_builtins(found) for found in report.breaks],
        break_count=report.break_count,
        anchored_root=anchored["root"] if anchored else None,
        root_matches=anchored == report.receipts if anchored else None,
        anchor_locked=False if anchored else None,
        turns=report.counts_of(TURNS),
        messages=report.counts_of(MESSAGES),
        stamp=report.stamp,
    )


class Receipts(ApiView):
    @route(Action.READ_RECEIPTS)
    def get(self, caller: Caller, query: ReceiptQuery) -> ReceiptListing:
        """The space's receipts, newest first, with every field that their hashes cover."""
        return _search(caller.space, caller.space.id, query, "query")


class SearchReceipts(ApiView):
    @route(Action.READ_RECEIPTS)
    def post(self, caller: Caller, body: ReceiptSearch) -> ReceiptListing:
        """The same list, which can also be narrowed to who read or changed a conversation or a customer's data."""
        return _search(caller.space, caller.space.id, body, "body", _subjects(caller.space, body))


class VerifyReceipts(ApiView):
    @route(Action.READ_RECEIPTS)
    def get(self, caller: Caller, query: DayQuery) -> Verification:
        """Recompute one UTC day's receipts and seal, and its kept turns if there are at most 4,096."""
        return _verification(caller.space.id, query.day)


class OrganisationReceipts(ApiView):
    @route(Action.READ_ORGANISATION_RECEIPTS)
    def get(self, caller: Caller, query: ReceiptQuery) -> ReceiptListing:
        """The organisation's own receipts: people, roles, tokens and projects."""
        return _search(caller.space, ORGANISATION, query, "query")


class VerifyOrganisationReceipts(ApiView):
    @route(Action.READ_ORGANISATION_RECEIPTS)
    def get(self, caller: Caller, query: DayQuery) -> Verification:
        """Recompute one UTC day of the organisation's receipts, and its seal."""
        return _verification(ORGANISATION, query.day)


urlpatterns = [
    path("v1/receipts", Receipts.as_view()),
    path("v1/receipts/search", SearchReceipts.as_view()),
    path("v1/receipts/verify", VerifyReceipts.as_view()),
    path("v1/organisation/receipts", OrganisationReceipts.as_view()),
    path("v1/organisation/receipts/verify", VerifyOrganisationReceipts.as_view()),
]

from datetime import date, datetime
from functools import partial
from typing import Annotated, Any, Literal

from django.http import HttpRequest, HttpResponseBase
from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, Cursor, PageQuery, route
from apps.api.searches import SearchListing, listing_of
from apps.api.views.scores import ScoreCondition
from apps.conversations.selectors import conversation_key
from apps.core import wire
from apps.core.errors import Invalid
from apps.core.wire import Id, Moment, Name, Wire
from apps.search.matching import Excerpt
from apps.search.turns import find_turns
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import read_turn, record_read
from apps.turns.queries.search import TurnFilter, search_turns
from apps.turns.records.record import Flag, Omission, TurnId, TurnRecord
from apps.turns.storage import index
from apps.turns.storage.cohorts import Blocker, blockers_of, faults_among
from apps.turns.storage.keeping import PromotionReason, PromotionResult, promote


class TurnView(Struct):
    record: TurnRecord
    tier: str
    kept_until: datetime | None
    replayable: bool
    # Empty, though `replayable` is false, for a sub-turn that is only replayed with its outer turn.
    replay_blockers: list[Blocker]
    masked_blobs: list[str]
    # What intake left out of the record.
    omissions: list[Omission]
    # The start that its sender gave, if that could not be true and the time of arrival was used.
    sent_started_at: datetime | None


class TurnSearch(PageQuery):
    conversation_id: Id | None = None
    agent: Name | None = None
    flags: Annotated[list[Flag], Meta(max_length=20)] = []
    score: ScoreCondition | None = None
    since: Moment | None = None
    until: Moment | None = None
    # By default `any` with `text`, and `kept` without it.
    tier: Literal["kept", "short", "any"] | None = None
    # Words, numbers and "quoted phrases" that must all be in the turn or its messages.
    text: str | None = None


class TurnSummary(Struct):
    turn_id: str
    agent: str
    kind: str
    started_at: datetime
    fidelity: str
    completeness: str
    flags: list[str]
    tier: str
    replayable: bool
    # Only with `text`.
    excerpts: list[Excerpt] | UnsetType = UNSET


class PromoteRequest(Wire):
    reason: PromotionReason
    conversation_id: Id | None = None
    turn_ids: Annotated[list[TurnId], Meta(max_length=500)] = []


class IndexQuery(Wire):
    cursor: Annotated[Cursor, wire.matching(r"[A-Za-z0-9._-]*")] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 500


class IndexPage(Struct):
    day: date
    items: list[dict[str, str]]
    next_cursor: str | None


class OneTurn(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, turn_id: str) -> TurnView:
        """One turn of either tier, with its values. `kept_until` is null in the short tier or under a hold."""
        opened = read_turn(caller.space, turn_id, actor=caller.actor)
        return TurnView(
            record=opened.whole_record(),
            tier=opened.turn.tier,
            kept_until=opened.expires_at if opened.turn.kept_at and not opened.held else None,
            replayable=not opened.blockers,
            replay_blockers=faults_among(opened.blockers),
            masked_blobs=opened.frame.masked,
            omissions=opened.frame.record.omissions,
            sent_started_at=opened.frame.record.sent_started_at,
        )


class BesideTurns(ApiView):
    """A POST route whose last segment is also a valid turn id. A GET there reads the turn with that id."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method == "GET":
            return OneTurn.as_view()(request, turn_id=request.path.rpartition("/")[2])
        return super().dispatch(request, *args, **kwargs)


class Search(BesideTurns):
    @route(Action.LOOK_UP)
    def post(self, caller: Caller, body: TurnSearch) -> SearchListing[TurnSummary]:
        """Turns with all of these flags, newest first. Only those who may read turns can search by `text`."""
        space = caller.space
        wire.check_moment(body.since, "body.since")
        wire.check_moment(body.until, "body.until")
        tier = body.tier or ("kept" if body.text is None else "any")
        wanted = TurnFilter(
            agent=body.agent or "",
            flags=body.flags,
            tier="" if tier == "any" else tier,
            conversation_key=conversation_key(space, body.conversation_id) if body.conversation_id else None,
            conditions=[body.score.as_filter()] if body.score else [],
            since=body.since,
            until=body.until,
        )
        if body.text is None:
            page = search_turns(space, wanted, body.cursor, body.limit)
            record_read(space, "turns.searched", page.items, actor=caller.actor)
            return SearchListing([_summary(space, turn) for turn in page.items], page.next_cursor)
        caller.principal.require(Action.READ_TURNS, space)
        found = find_turns(space, body.text, wanted, body.cursor, body.limit, actor=caller.actor)
        summaries = map(partial(_summary, space), found.items, found.excerpts)
        return listing_of(found, list(summaries))


def _summary(space: Space, turn: Turn, excerpts: list[Excerpt] | UnsetType = UNSET) -> TurnSummary:
    return TurnSummary(
        turn_id=turn.turn_id,
        agent=turn.cohort.agent,
        kind=turn.cohort.kind,
        started_at=turn.started_at,
        fidelity=turn.cohort.fidelity,
        completeness=turn.cohort.completeness,
        flags=turn.cohort.flags,
        tier=turn.tier,
        replayable=not blockers_of(turn.cohort, space.recording.required_pins),
        excerpts=excerpts,
    )


class Promote(BesideTurns):
    @route(Action.PROMOTE, idempotency="required")
    def post(self, caller: Caller, body: PromoteRequest) -> PromotionResult:
        """Keep a conversation's turns, or the turns named, for `kept_days` from now, or `complaint_days`."""
        if not (body.conversation_id or body.turn_ids):
            raise Invalid("body.conversation_id", "required without turn_ids")
        key = conversation_key(caller.space, body.conversation_id) if body.conversation_id else None
        return promote(
            caller.space, conversation_key=key, turn_ids=body.turn_ids, reason=body.reason, actor=caller.actor
        )


class Index(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, day: str, query: IndexQuery) -> IndexPage:
        """The turns kept on one UTC day, in the order of the leaves of that day's `turns.root`."""
        when = wire.convert(day, date, "path.day")
        items, more = index.read_index(caller.space, when, query.cursor, query.limit, actor=caller.actor)
        return IndexPage(when, items, items[-1]["turn_id"] if more else None)


urlpatterns = [
    path("v1/turns/search", Search.as_view()),
    path("v1/turns/promote", Promote.as_view()),
    path("v1/turns/index/<str:day>", Index.as_view()),
    path("v1/turns/<str:turn_id>", OneTurn.as_view()),
]

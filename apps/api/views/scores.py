from datetime import datetime
from typing import Literal
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.gate import KeyHolder
from apps.access.rules import Action
from apps.api import idempotency
from apps.api.bodies import MIB, Limits
from apps.api.responses import Listing, Reply
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.conversations.intake import BatchResult
from apps.conversations.selectors import conversation_key
from apps.core import wire
from apps.core.errors import Invalid
from apps.core.wire import Id, Moment, Name, Wire
from apps.scores.filtering import ScoreFilter
from apps.scores.intake import Given, take_score
from apps.scores.models import Score
from apps.scores.outcomes import MAX_ITEMS, take_feedback
from apps.scores.reading import Wanted, read_scores
from apps.spaces.services.sources import count_refusals
from apps.turns.records.record import TurnId


class NewScore(Wire):
    name: str
    turn_id: TurnId | None = None
    conversation_id: Id | None = None
    value: float | None = None
    label: str | None = None
    comment: str | None = None
    bad: bool | None = None


class ScoreTaken(Struct):
    score_id: UUID
    # `waiting` is stored too, but its turn has not arrived. `discarded` judges something that was erased.
    status: Literal["stored", "waiting", "discarded"]
    bad: bool


class ScoreView(Struct):
    score_id: UUID
    name: str
    value: float | None
    label: str | None
    comment: str | None
    bad: bool
    turn_id: str | None
    conversation_key: UUID | None
    # One of these two says who gave it.
    source_id: UUID | None
    person: str | None
    created_at: datetime
    waiting: bool
    # The same sender has since given it another score of this name.
    replaced: bool


class ScoreQuery(PageQuery):
    turn_id: TurnId | None = None
    name: Name | None = None
    bad: bool | None = None
    since: Moment | None = None
    until: Moment | None = None


class ScoreSearch(ScoreQuery):
    conversation_id: Id | None = None


class ScoreCondition(Wire):
    """Narrows a search of turns or conversations to those that have such a score, or with `none`, that lack one."""

    name: Name | None = None
    label: Name | None = None
    below: float | None = None
    verdict: Literal["any", "bad", "not_bad", "none"] = "any"

    def as_filter(self, *, by_conversation: bool = False) -> ScoreFilter:
        return ScoreFilter(self.name or "", self.label or "", self.below, self.verdict, by_conversation)


class Scores(ApiView):
    @route(Action.SCORE, status=201, feature="turns", idempotency="own")
    def post(self, caller: Caller, body: NewScore) -> ScoreTaken:
        """Judge a turn or a conversation, which need not have arrived yet. A negative `feedback` keeps it."""
        source = caller.key.source if isinstance(caller.principal, KeyHolder) else None
        try:
            taken = take_score(caller.space, _given(caller, body), source=source, actor=caller.actor)
        except Invalid as problem:
            if source:
                count_refusals(source, [problem.code])
            raise
        score = taken.score
        if taken.status == "discarded":
            return ScoreTaken(score.id, "discarded", score.bad)
        return ScoreTaken(score.id, "waiting" if score.is_waiting else "stored", score.bad)

    @route(Action.READ_TURNS)
    def get(self, caller: Caller, query: ScoreQuery) -> Listing[ScoreView]:
        """Scores with their comments, newest first."""
        return _listing(caller, query, None)


class Search(ApiView):
    @route(Action.READ_TURNS)
    def post(self, caller: Caller, body: ScoreSearch) -> Listing[ScoreView]:
        """The same list, which can also be narrowed to a conversation and its turns."""
        key = conversation_key(caller.space, body.conversation_id) if body.conversation_id else None
        return _listing(caller, body, key)


class Feedback(ApiView):
    @route(Action.SEND_TURNS, feature="turns")
    def post(self, caller: Caller, body: bytes) -> BatchResult:
        """Record the SDK's `conversation_outcome` feedback as a score of the conversation."""
        result, problems = take_feedback(caller.key.source, [body], actor=caller.actor)
        if problems:
            raise problems[0]
        return result


class FeedbackBatch(ApiView):
    @route(Action.SEND_TURNS, feature="turns", limits=Limits(16 * MIB, 16 * MIB))
    def post(self, caller: Caller, body: bytes) -> Reply[BatchResult]:
        """Record up to 500 such outcomes. A 207 lists the refused ones."""
        items = wire.split_batch(body, "items", MAX_ITEMS)
        result, problems = take_feedback(caller.key.source, items, actor=caller.actor)
        return Reply(result, 207 if problems else 200)


def _given(caller: Caller, body: NewScore) -> Given:
    if bool(body.turn_id) == bool(body.conversation_id):
        raise Invalid("body.turn_id", "send either this or conversation_id")
    key = conversation_key(caller.space, body.conversation_id) if body.conversation_id else None
    return Given(
        idempotency.key_of(caller.request),
        body.name,
        body.value,
        body.label or "",
        body.comment or "",
        body.bad,
        body.turn_id or "",
        key,
    )


def _listing(caller: Caller, asked: ScoreQuery, key: UUID | None) -> Listing[ScoreView]:
    wire.check_moment(asked.since, "since")
    wire.check_moment(asked.until, "until")
    wanted = Wanted(asked.turn_id, key, asked.name, asked.bad, asked.since, asked.until)
    page = read_scores(caller.space, wanted, asked.cursor, asked.limit, actor=caller.actor)
    return Listing([_view(score) for score in page.items], page.next_cursor)


def _view(score: Score) -> ScoreView:
    return ScoreView(
        score_id=score.id,
        name=score.grade.name,
        value=score.value,
        label=score.grade.label or None,
        comment=score.readable_comment or None,
        bad=score.bad,
        turn_id=score.sought_turn_id or None,
        conversation_key=score.turn.conversation_id if score.turn else score.conversation_id,
        source_id=score.grade.source_id,
        person=score.given_by or None,
        created_at=score.created_at,
        waiting=score.is_waiting,
        replaced=score.replaced,
    )


urlpatterns = [
    path("v1/scores", Scores.as_view()),
    path("v1/scores/search", Search.as_view()),
    path("v1/feedback", Feedback.as_view()),
    path("v1/feedback/batch", FeedbackBatch.as_view()),
]

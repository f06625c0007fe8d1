from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, Cursor, PageQuery, route
from apps.api.searches import SearchListing, listing_of
from apps.api.views.scores import ScoreCondition
from apps.complaints.listing import Described, describe_conversations, describe_found
from apps.conversations.items import StoredItem
from apps.conversations.selectors import conversation_key, task_key
from apps.core import wire
from apps.core.errors import Invalid
from apps.core.wire import Id, Moment, Name, Wire
from apps.search.conversations import find_conversations
from apps.search.matching import Excerpt
from apps.turns.queries.conversations import search_conversations
from apps.turns.queries.gists import Gist
from apps.turns.queries.search import TurnFilter
from apps.turns.queries.timeline import Step, read_conversation
from apps.turns.records.record import Flag


class ConversationSearch(PageQuery):
    conversation_id: Id | None = None
    task_id: Id | None = None
    source_id: UUID | None = None
    agent: Name | None = None
    flags: Annotated[list[Flag], Meta(max_length=20)] = []
    score: ScoreCondition | None = None
    since: Moment | None = None
    until: Moment | None = None
    # Words, numbers and "quoted phrases" that must all be in its messages or turns.
    text: str | None = None


class ConversationSummary(Struct):
    conversation_key: UUID
    kind: str
    started_at: datetime
    last_seen_at: datetime
    turns: int
    sub_turns: int
    messages: int
    agents: list[str]
    flags: list[str]
    held: bool
    # When its first turn or message expires. Null while holds keep all of them.
    expires_at: datetime | None
    # Null for a caller who may not read turns, and with `text`, which gives `excerpts` instead.
    gist: Gist | None
    excerpts: list[Excerpt] | UnsetType = UNSET


class ConversationQuery(Wire):
    cursor: Cursor = ""


class TurnItem(Struct, tag_field="type", tag="turn"):
    turn_id: str
    parent_turn_id: str | None
    agent: str
    started_at: datetime
    flags: list[str]
    tools: list[str]


class ConversationView(Struct):
    conversation_key: UUID
    kind: str
    started_at: datetime
    last_seen_at: datetime
    turns: int
    sub_turns: int
    messages: int
    items: list[StoredItem | TurnItem]
    next_cursor: str | None
    # The turns and messages that this page leaves out because they cannot be read.
    damaged: list[str]


def _summary(described: Described) -> ConversationSummary:
    summary = described.summary
    return ConversationSummary(
        conversation_key=summary.key,
        kind=summary.kind,
        started_at=summary.first_at,
        last_seen_at=summary.last_at,
        turns=summary.turns,
        sub_turns=summary.sub_turns,
        messages=summary.messages,
        agents=summary.agents,
        flags=summary.flags,
        held=summary.held,
        expires_at=summary.expires_at,
        gist=described.gist,
        excerpts=UNSET if described.excerpts is None else described.excerpts,
    )


def _item(entry: Step | StoredItem) -> StoredItem | TurnItem:
    if not isinstance(entry, Step):
        return entry
    turn = entry.turn
    parent = turn.parent_turn_id or None
    return TurnItem(turn.turn_id, parent, entry.agent, turn.started_at, turn.cohort.flags, entry.tools)


class SearchConversations(ApiView):
    @route(Action.LOOK_UP)
    def post(self, caller: Caller, body: ConversationSearch) -> SearchListing[ConversationSummary]:
        """Conversations and tasks with a matching turn, the most recently active first."""
        space = caller.space
        wire.check_moment(body.since, "body.since")
        wire.check_moment(body.until, "body.until")
        if body.conversation_id and body.task_id:
            raise Invalid("body.task_id", "not allowed together with conversation_id")
        key = conversation_key(space, body.conversation_id) if body.conversation_id else None
        wanted = TurnFilter(
            source_id=body.source_id,
            agent=body.agent or "",
            flags=body.flags,
            conversation_key=task_key(space, body.task_id) if body.task_id else key,
            conditions=[body.score.as_filter(by_conversation=True)] if body.score else [],
            since=body.since,
            until=body.until,
        )
        if body.text is not None:
            caller.principal.require(Action.READ_TURNS, space)
            results = find_conversations(
                space, body.text, wanted, body.cursor, body.limit, actor=caller.actor
            )
            return listing_of(results, [_summary(described) for described in describe_found(space, results)])
        page = search_conversations(space, wanted, body.cursor, body.limit)
        with_text = caller.principal.may(Action.READ_TURNS, space)
        found = describe_conversations(space, page.items, with_text=with_text, actor=caller.actor)
        return SearchListing([_summary(described) for described in found], page.next_cursor)


class OneConversation(ApiView):
    @route(Action.READ_TURNS)
    def get(self, caller: Caller, key: UUID, query: ConversationQuery) -> ConversationView:
        """A conversation's messages and turns, oldest first, by the `conversation_key` that a search gives."""
        timeline = read_conversation(caller.space, key, query.cursor, actor=caller.actor)
        summary = timeline.summary
        return ConversationView(
            conversation_key=timeline.conversation.id,
            kind=timeline.conversation.kind,
            started_at=summary.began_at,
            last_seen_at=summary.last_seen_at,
            turns=summary.turns,
            sub_turns=summary.sub_turns,
            messages=summary.messages,
            items=[_item(entry) for entry in timeline.page.items],
            next_cursor=timeline.page.next_cursor,
            damaged=timeline.damaged,
        )


urlpatterns = [
    path("v1/conversations/search", SearchConversations.as_view()),
    path("v1/conversations/<uuid:key>", OneConversation.as_view()),
]

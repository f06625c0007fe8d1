"""A customer's history beyond the context pack, for the SDK's tools."""

from django.urls import path

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.conversations.handles import Handle
from apps.conversations.selectors import anchor_of
from apps.core.wire import Id, Wire
from apps.recall import navigation, tokens
from apps.recall.release import Ask
from apps.spaces.vocabulary import Verification


class SubjectTokenRequest(Wire, kw_only=True):
    subject: Handle
    # This server links no organisation to a person, so it adds nothing.
    about: Handle | None = None
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None


class HistorySearch(navigation.Search, kw_only=True):
    subject: Handle
    about: Handle | None = None
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None


class HistoryTimeline(navigation.Leafing, kw_only=True):
    subject: Handle
    about: Handle | None = None
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None


class HistoryOpening(Wire, kw_only=True):
    item_id: Id
    subject: Handle | None = None
    about: Handle | None = None
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None


def _ask(caller: Caller, body: SubjectTokenRequest | HistorySearch | HistoryTimeline) -> Ask:
    place = anchor_of(caller.space, body.conversation_id, body.task_id)
    return Ask(caller.key.source, body.subject, place, body.verification)


class Search(ApiView):
    @route(Action.NAVIGATE_HISTORY)
    def post(self, caller: Caller, body: HistorySearch) -> navigation.Found:
        """The customer's released events that share words with the query, the best match first."""
        found = navigation.search(_ask(caller, body), body, actor=caller.actor)
        found.about_unlinked = body.about is not None
        return found


class Timeline(ApiView):
    @route(Action.NAVIGATE_HISTORY)
    def post(self, caller: Caller, body: HistoryTimeline) -> navigation.TimelinePage:
        """The customer's released conversations, actions and events, the newest first."""
        page = navigation.timeline(_ask(caller, body), body, actor=caller.actor)
        page.about_unlinked = body.about is not None
        return page


class Open(ApiView):
    @route(Action.NAVIGATE_HISTORY)
    def post(self, caller: Caller, body: HistoryOpening) -> navigation.Episode:
        """The released events of the conversation that an item belongs to."""
        reader, place = caller.key.source, anchor_of(caller.space, body.conversation_id, body.task_id)
        if body.subject:
            ask = Ask(reader, body.subject, place, body.verification)
        else:
            ask = navigation.ask_about_item(reader, body.item_id, place, body.verification)
        return navigation.open_item(ask, body.item_id, actor=caller.actor)


class SubjectTokens(ApiView):
    @route(Action.READ_CONTEXT)
    def post(self, caller: Caller, body: SubjectTokenRequest) -> tokens.SubjectToken:
        """A token that binds an MCP connection to one customer for 15 minutes."""
        return tokens.mint(_ask(caller, body))


urlpatterns = [
    path("v1/history/search", Search.as_view()),
    path("v1/history/timeline", Timeline.as_view()),
    path("v1/history/open", Open.as_view()),
    path("v1/subject-tokens", SubjectTokens.as_view()),
]

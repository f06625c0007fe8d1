from datetime import datetime
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.targets import Reason
from apps.core.db.paging import paginate
from apps.core.errors import NotFound
from apps.core.wire import Moment, Wire
from apps.privacy import selectors
from apps.privacy.drops import DropPreview, Selection, preview_drop, request_drop
from apps.privacy.models import ValueDrop
from apps.privacy.retention_status import RetentionStatus, retention_status_of


class DropRange(Wire, kw_only=True):
    source_id: UUID
    since: Moment
    until: Moment
    with_messages: bool = False


class DropRequest(DropRange, kw_only=True):
    reason: Reason


class DropView(Struct):
    drop_id: UUID
    status: str
    source_id: UUID
    since: datetime
    until: datetime
    with_messages: bool
    requested_at: datetime
    completed_at: datetime | None
    dropped: dict[str, int]
    retained: dict[str, int]


def _view(drop: ValueDrop) -> DropView:
    return DropView(
        drop_id=drop.id,
        status=drop.status,
        source_id=drop.source_id,
        since=drop.since,
        until=drop.until,
        with_messages=drop.with_messages,
        requested_at=drop.requested_at,
        completed_at=drop.completed_at,
        dropped={"turns": drop.turns, "messages": drop.messages},
        retained=drop.retained,
    )


def _selection(caller: Caller, body: DropRange) -> Selection:
    if source := caller.space.sources.filter(id=body.source_id).first():
        return Selection(source, body.since, body.until, body.with_messages)
    raise NotFound("There is no such source.")


class Retention(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller) -> RetentionStatus:
        """What is due, what is held, the last sweep and any backlog."""
        return retention_status_of(caller.space)


class Drops(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, query: PageQuery) -> Listing[DropView]:
        """The requests to drop values, newest first."""
        page = paginate(caller.space.value_drops.all(), selectors.NEWEST_REQUESTS, query.cursor, query.limit)
        return Listing([_view(drop) for drop in page.items], page.next_cursor)

    @route(Action.HOLD_AND_ERASE, status=202, idempotency="optional")
    def post(self, caller: Caller, body: DropRequest) -> DropView:
        """Drop the values of a source's turns from `since` to just before `until`. The rest of each record
        stays, and turns under a legal hold are skipped.
        """
        return _view(request_drop(_selection(caller, body), reason=body.reason, actor=caller.actor))


class Preview(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def post(self, caller: Caller, body: DropRange) -> DropPreview:
        """Count what would lose its values, and what holds would keep. It changes nothing."""
        return preview_drop(_selection(caller, body))


class OneDrop(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, drop_id: UUID) -> DropView:
        """The progress of one request to drop values."""
        return _view(selectors.drop_in(caller.space, drop_id))


urlpatterns = [
    path("v1/retention", Retention.as_view()),
    path("v1/retention/drops", Drops.as_view()),
    path("v1/retention/drops/preview", Preview.as_view()),
    path("v1/retention/drops/<uuid:drop_id>", OneDrop.as_view()),
]

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.urls import path
from msgspec import Meta, Struct
from msgspec.structs import asdict

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.targets import NamesTarget, Reason, target_named
from apps.core.db.paging import paginate
from apps.core.wire import Wire
from apps.privacy import coverage, holds, selectors
from apps.privacy.models import LegalHold


class HoldCreate(NamesTarget, kw_only=True):
    reason: Reason


class HoldRelease(Wire):
    reason: Reason


class HoldQuery(PageQuery):
    status: Literal["active", "released"] | None = None


class HoldView(Struct):
    hold_id: UUID
    scope: str
    target_id: Annotated[UUID, Meta(description="The keyed hash of the conversation id, task id or handle.")]
    status: str
    created_at: datetime
    released_at: datetime | None


class PlacedHold(HoldView):
    conversations: Annotated[int, Meta(description="How many it covers so far. Zero may mean a misspelling.")]


def _view(hold: LegalHold) -> HoldView:
    return HoldView(
        hold.id, hold.target_kind, hold.target_key, hold.status, hold.created_at, hold.released_at
    )


class Holds(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, query: HoldQuery) -> Listing[HoldView]:
        """The space's legal holds, newest first. Reasons are never returned."""
        found = selectors.holds_of(caller.space, query.status)
        page = paginate(found, selectors.NEWEST_HOLDS, query.cursor, query.limit)
        return Listing([_view(hold) for hold in page.items], page.next_cursor)

    @route(Action.HOLD_AND_ERASE, status=201, idempotency="required")
    def post(self, caller: Caller, body: HoldCreate) -> PlacedHold:
        """Keep one conversation, task or handle from expiry and erasure, with what it sends later."""
        target = target_named(caller.space, body)
        hold = holds.place_hold(caller.space, target, reason=body.reason, actor=caller.actor)
        return PlacedHold(
            **asdict(_view(hold)), conversations=coverage.conversation_count(caller.space, target)
        )


class OneHold(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, hold_id: UUID) -> HoldView:
        """One legal hold."""
        return _view(selectors.hold_in(caller.space, hold_id))


class Release(ApiView):
    @route(Action.HOLD_AND_ERASE, idempotency="optional")
    def post(self, caller: Caller, hold_id: UUID, body: HoldRelease) -> HoldView:
        """Release a hold. What no other hold covers expires as usual, and waiting erasures finish."""
        return _view(holds.release_hold(caller.space, hold_id, reason=body.reason, actor=caller.actor))


urlpatterns = [
    path("v1/legal-holds", Holds.as_view()),
    path("v1/legal-holds/<uuid:hold_id>", OneHold.as_view()),
    path("v1/legal-holds/<uuid:hold_id>/release", Release.as_view()),
]

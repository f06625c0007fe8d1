from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.targets import NOT_KEPT_HERE, NamesTarget, Reason, target_named
from apps.core.db.paging import paginate
from apps.core.errors import Invalid
from apps.core.wire import Id
from apps.privacy import coverage, selectors
from apps.privacy.erasure import objects_of, request_erasure
from apps.privacy.erasure.receipts import erased_counts
from apps.privacy.models import Erasure
from apps.privacy.targets import Target, namesakes


class ForgetRequest(NamesTarget, kw_only=True):
    target: Literal["conversation", "task", "handle", "profile", "object"]
    profile_id: Id | None = None
    reason: Reason | None = None


class ErasureQuery(PageQuery):
    status: Literal["pending", "running", "completed", "failed"] | None = None


class ErasureView(Struct):
    request_id: UUID
    status: str
    target_kind: str
    target_id: UUID
    requested_at: datetime
    completed_at: datetime | None
    erased: dict[str, int]
    retained: dict[str, int]
    objects_to_delete: int
    receipt_hash: str | None
    receipt: dict[str, Any] | None
    # The protocol has these three, for things that this server does not keep.
    export_run_ids: list[str] = []
    object_bound_rows_erased: int = 0
    objects: list[str] = []


class Namesake(Struct):
    type: str
    scope: str | None


class ErasurePreview(Struct):
    target_kind: str
    target_id: UUID
    erased: dict[str, int]
    retained: dict[str, int]
    # Zero means that the target matches nothing.
    conversations: int
    # Where else the handle's value is someone's id. These may be other people, and would not be erased.
    namesakes: list[Namesake]


class ObjectsToDelete(Struct):
    items: list[str]


def _view(erasure: Erasure) -> ErasureView:
    return ErasureView(
        request_id=erasure.id,
        status=erasure.status,
        target_kind=erasure.target_kind,
        target_id=erasure.target_key,
        requested_at=erasure.requested_at,
        completed_at=erasure.completed_at,
        erased=erased_counts(erasure),
        retained=erasure.retained,
        objects_to_delete=erasure.object_count,
        receipt_hash=erasure.receipt and erasure.receipt["statement"]["receipt_hash"],
        receipt=erasure.receipt,
    )


def _target(caller: Caller, body: ForgetRequest) -> Target:
    if why_not := NOT_KEPT_HERE.get("profile" if body.profile_id else body.target):
        raise Invalid("body.target", why_not)
    target = target_named(caller.space, body)
    if target.kind != body.target:
        raise Invalid("body.target", f"the body names a {target.kind}")
    return target


class Forget(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, query: ErasureQuery) -> Listing[ErasureView]:
        """The space's erasures, newest first."""
        erasures = caller.space.erasures.filter(**({"status": query.status} if query.status else {}))
        page = paginate(erasures, selectors.NEWEST_REQUESTS, query.cursor, query.limit)
        return Listing([_view(erasure) for erasure in page.items], page.next_cursor)

    @route(Action.HOLD_AND_ERASE, status=202, idempotency="required")
    def post(self, caller: Caller, body: ForgetRequest) -> ErasureView:
        """Erase a conversation, a task or everything of a handle. An unknown target completes with zero counts."""
        target = _target(caller, body)
        return _view(request_erasure(caller.space, target, reason=body.reason or "", actor=caller.actor))


class Preview(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def post(self, caller: Caller, body: ForgetRequest) -> ErasurePreview:
        """Count what the same body would erase, and what holds would keep. It changes nothing."""
        target = _target(caller, body)
        found = coverage.preview(caller.space, [target])
        contents = found.contents
        retained = {
            "turns": contents.held_turns,
            "messages": contents.held_messages,
            "legal_holds": len(found.holds),
        }
        return ErasurePreview(
            target.kind,
            target.key,
            {"turns": contents.free_turns, "messages": contents.free_messages},
            {name: count for name, count in retained.items() if count},
            len(contents.keys),
            [
                Namesake(other.handle.type, other.handle.scope)
                for other in namesakes(caller.space, target)
                if other.handle
            ],
        )


class OneErasure(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, request_id: UUID) -> ErasureView:
        """An erasure's progress and, once it is complete, its signed receipt."""
        return _view(selectors.erasure_in(caller.space, request_id))


class Objects(ApiView):
    @route(Action.HOLD_AND_ERASE)
    def get(self, caller: Caller, request_id: UUID) -> ObjectsToDelete:
        """What the erased turns and messages pointed to in your own storage. The list is kept for 30 days."""
        return ObjectsToDelete(objects_of(selectors.erasure_in(caller.space, request_id), actor=caller.actor))


urlpatterns = [
    path("v1/forget", Forget.as_view()),
    path("v1/forget/preview", Preview.as_view()),
    path("v1/forget/<uuid:request_id>", OneErasure.as_view()),
    path("v1/forget/<uuid:request_id>/objects", Objects.as_view()),
]

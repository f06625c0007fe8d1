from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.urls import path
from msgspec import Meta, Struct

from apps.access.rules import DOCUMENT_ACTIONS, RULES, Action
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, route
from apps.api.views.sources import SpaceQuery
from apps.approvals import policy, selectors, services
from apps.approvals.changes import Change
from apps.approvals.models import Diff
from apps.core.paging import paginate
from apps.core.wire import Name, Wire
from apps.spaces import documents
from apps.spaces.selectors import document_history


class DiffQuery(SpaceQuery):
    status: Literal["pending", "applied", "rejected", "withdrawn"] | None = None


class HistoryQuery(SpaceQuery):
    type: Name | None = None


class NewDiff(Wire):
    space_id: UUID
    type: Name
    document: Any
    reason: str
    base_version: Annotated[int, Meta(ge=0)] | None = None


class Rejection(Wire):
    reason: str | None = None


class TypeOut(Struct):
    type: str
    description: str
    roles: list[str]


class DocumentOut(Struct):
    space_id: UUID
    type: str
    version: int
    document: Any


class VersionOut(Struct):
    version: int
    type: str
    diff_id: UUID
    created_at: datetime
    document: Any


class DiffOut(Struct):
    diff_id: UUID
    space_id: UUID
    type: str
    status: str
    stale: bool
    sensitive: bool
    before: Any
    document: Any
    changes: list[Change]
    reason: str
    base_version: int
    applied_version: int | None
    author_id: UUID
    author_label: str
    created_at: datetime
    decided_by: UUID | None
    decided_by_label: str | None
    decided_at: datetime | None


def _diff_out(diff: Diff) -> DiffOut:
    return DiffOut(
        diff_id=diff.id,
        space_id=diff.space_id,
        type=diff.type,
        status=str(diff.status),
        stale=diff.is_stale,
        sensitive=diff.sensitive,
        before=diff.before,
        document=diff.document,
        changes=policy.changes_of(diff),
        reason=diff.reason,
        base_version=diff.base_version,
        applied_version=diff.applied_version,
        author_id=diff.author_id,
        author_label=diff.author.email,
        created_at=diff.created_at,
        decided_by=diff.decided_by_id,
        decided_by_label=diff.decided_by.email if diff.decided_by else None,
        decided_at=diff.decided_at,
    )


class Types(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller) -> list[TypeOut]:
        """The document types, and who may propose each besides an admin."""
        return [
            TypeOut(name, str(documents.DESCRIPTIONS[name]), sorted(RULES[action].roles - {"admin"}))
            for name, action in DOCUMENT_ACTIONS.items()
        ]


class OneDocument(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, type: str, query: SpaceQuery) -> DocumentOut:
        """The document in force. Version 0 is the defaults."""
        space = caller.own_space(query.space_id)
        policy.require_reader(caller.person, space, type)
        return DocumentOut(space.id, type, space.version_of(type), space.document(type))


class History(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, query: HistoryQuery) -> Reply[list[VersionOut]]:
        """Every version that was in force, newest first."""
        space = caller.own_space(query.space_id)
        if query.type:
            policy.require_reader(caller.person, space, query.type)
        versions = document_history(space, query.type).filter(
            type__in=policy.readable_types(caller.person, space)
        )
        page = paginate(versions, ("-version",), query.cursor, query.limit)
        items = [
            VersionOut(row.version, row.type, row.diff_id, row.created_at, row.body) for row in page.items
        ]
        return linked(caller.request, items, page.next_cursor)


class Diffs(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, query: DiffQuery) -> Reply[list[DiffOut]]:
        """The space's diffs, newest first."""
        diffs = selectors.diffs_for(caller.person, caller.own_space(query.space_id))
        if query.status:
            diffs = diffs.filter(status=query.status)
        page = paginate(diffs, selectors.NEWEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, [_diff_out(diff) for diff in page.items], page.next_cursor)

    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, body: NewDiff) -> DiffOut:
        """Propose a whole new document. Members that are left out take their defaults."""
        diff = services.propose(
            caller.own_space(body.space_id),
            body.type,
            body.document,
            reason=body.reason,
            base_version=body.base_version,
            author=caller.person,
        )
        return _diff_out(diff)


class OneDiff(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, diff_id: UUID) -> DiffOut:
        """One diff, with its changes in plain words."""
        return _diff_out(selectors.diff_for(caller.person, caller.space, diff_id))


class Approve(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID) -> DiffOut:
        """Put a pending diff in force."""
        diff = selectors.diff_for(caller.person, caller.space, diff_id)
        return _diff_out(services.approve(diff, approver=caller.person))


class Reject(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID, body: Rejection) -> DiffOut:
        """Turn a pending diff down."""
        diff = selectors.diff_for(caller.person, caller.space, diff_id)
        return _diff_out(services.reject(diff, reason=body.reason, reviewer=caller.person))


urlpatterns = [
    path("v1/config/types", Types.as_view()),
    path("v1/config/history", History.as_view()),
    path("v1/config/diffs", Diffs.as_view()),
    path("v1/config/diffs/<uuid:diff_id>", OneDiff.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/approve", Approve.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/reject", Reject.as_view()),
    path("v1/config/<slug:type>", OneDocument.as_view()),
]

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from django.db.models import prefetch_related_objects
from django.urls import path
from msgspec import Meta, Struct, structs

from apps.access.rules import DOCUMENT_ACTIONS, RULES, Action
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.views.sources import SpaceQuery
from apps.approvals import policy, selectors, services
from apps.approvals.changes import Change, changes_between, is_sensitive
from apps.approvals.consequences import Consequences, consequences_of
from apps.approvals.models import Comment, Diff, Standing
from apps.core.db.paging import paginate
from apps.core.errors import Forbidden
from apps.core.wire import Name, Wire
from apps.spaces import documents
from apps.spaces.selectors import document_history

Version = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class DiffQuery(SpaceQuery):
    type: Name | None = None
    status: Literal["pending", "applied", "rejected", "withdrawn"] | None = None


class HistoryQuery(SpaceQuery):
    type: Name | None = None


class ComparisonQuery(Wire):
    from_version: Version
    to_version: Version | None = None
    space_id: UUID | None = None


class Draft(Wire):
    space_id: UUID
    type: Name
    document: Any


class NewDiff(Draft):
    reason: str
    base_version: Version | None = None


class Reason(Wire):
    reason: str


class OptionalReason(Wire):
    reason: str | None = None


class SandboxCopy(Reason, kw_only=True):
    space_id: UUID | None = None
    base_version: Version | None = None


class Restoration(SandboxCopy, kw_only=True):
    version: Version


class NewComment(Wire):
    text: str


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
    coauthor_ids: list[UUID]
    created_at: datetime
    decided_by: UUID | None
    decided_by_label: str | None
    decided_at: datetime | None
    decision_reason: str | None
    decider_standing: Standing | None
    rollback_of: UUID | None
    restores_version: int | None
    replaces: UUID | None
    from_sandbox: bool


class ApproverOut(Struct):
    user_id: UUID
    email: str


class PreviewOut(Struct):
    sensitive: bool
    changes: list[Change]
    approvers: list[ApproverOut]
    consequences: Consequences


class ComparisonOut(Struct):
    type: str
    from_version: int
    to_version: int
    sensitive: bool
    before: Any
    document: Any
    changes: list[Change]


class CommentOut(Struct):
    comment_id: UUID
    author_id: UUID
    author_label: str
    text: str
    created_at: datetime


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
        coauthor_ids=sorted(diff.author_ids - {diff.author_id}),
        created_at=diff.created_at,
        decided_by=diff.decided_by_id,
        decided_by_label=diff.decided_by.email if diff.decided_by else None,
        decided_at=diff.decided_at,
        decision_reason=diff.decision_reason or None,
        decider_standing=diff.standing,
        rollback_of=diff.rollback_of_id,
        restores_version=diff.restores_version,
        replaces=diff.replaces_id,
        from_sandbox=diff.from_sandbox,
    )


def _unchanged_out(same: services.AlreadyInForce, status: str = "unchanged") -> DiffOut:
    return structs.replace(_diff_out(same.unsaved), status=status)


def _approvers_out(diff: Diff) -> list[ApproverOut]:
    return [ApproverOut(user.id, user.email) for user in policy.approvers(diff)] if diff.is_open else []


def comment_out(comment: Comment) -> CommentOut:
    return CommentOut(comment.id, comment.author_id, comment.author.email, comment.text, comment.created_at)


def _diff(caller: Caller, diff_id: UUID) -> Diff:
    services.refuse_what_is_in_force(caller.space, diff_id, caller.person)
    return selectors.diff_for(caller.person, caller.space, diff_id)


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
        if query.type:
            policy.require_reader(caller.person, caller.space, query.type)
            diffs = diffs.filter(type=query.type)
        prefetch_related_objects([caller.space], "sources")
        page = paginate(diffs, selectors.NEWEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, [_diff_out(diff) for diff in page.items], page.next_cursor)

    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, body: NewDiff) -> Reply[DiffOut]:
        """Propose a whole new document. Members that are left out take their defaults.

        A document that is already pending gets 200 with that diff. One that is in force gets 200 with the
        status `unchanged`. Nothing is stored for it, and approving its `diff_id` succeeds and does nothing.
        """
        try:
            diff = services.propose(
                caller.own_space(body.space_id),
                body.type,
                body.document,
                reason=body.reason,
                base_version=body.base_version,
                author=caller.person,
            )
        except services.AlreadyInForce as same:
            return Reply(_unchanged_out(same), 200)
        return Reply(_diff_out(diff), 200 if diff.was_already_waiting else 201)


class Preview(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, body: Draft) -> PreviewOut:
        """What proposing this document would change and do, and who could approve it. Nothing is stored."""
        diff = services.draft(caller.own_space(body.space_id), body.type, body.document, author=caller.person)
        return PreviewOut(
            diff.sensitive, policy.changes_of(diff), _approvers_out(diff), consequences_of(diff)
        )


class OneDiff(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, diff_id: UUID) -> DiffOut:
        """One diff, with its changes in plain words."""
        try:
            return _diff_out(_diff(caller, diff_id))
        except services.AlreadyInForce as same:
            return _unchanged_out(same)


class DiffConsequences(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, diff_id: UUID) -> Consequences:
        """What approving it now would do. A stale or decided diff gets 409."""
        return consequences_of(_diff(caller, diff_id))


class Approvers(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, diff_id: UUID) -> list[ApproverOut]:
        """Who can approve it now."""
        return _approvers_out(_diff(caller, diff_id))


class Comments(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, diff_id: UUID, query: PageQuery) -> Reply[list[CommentOut]]:
        """A diff's comments, oldest first."""
        comments = selectors.comments_on(_diff(caller, diff_id))
        page = paginate(comments, selectors.OLDEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, [comment_out(comment) for comment in page.items], page.next_cursor)

    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, diff_id: UUID, body: NewComment) -> CommentOut:
        """Comment on a diff."""
        return comment_out(services.comment(_diff(caller, diff_id), body.text, author=caller.person))


class Approve(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID) -> DiffOut:
        """Put a pending diff in force."""
        try:
            return _diff_out(services.approve(_diff(caller, diff_id), approver=caller.person))
        except services.AlreadyInForce as same:
            if refusal := policy.why_not_approver(caller.person, same.unsaved):
                raise Forbidden(refusal) from None
            return _unchanged_out(same, "applied")


class Reject(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID, body: OptionalReason) -> DiffOut:
        """Turn a pending diff down."""
        return _diff_out(services.reject(_diff(caller, diff_id), reason=body.reason, reviewer=caller.person))


class Withdraw(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID, body: OptionalReason) -> DiffOut:
        """Take back a pending diff of your own."""
        return _diff_out(services.withdraw(_diff(caller, diff_id), reason=body.reason, author=caller.person))


class ProposeAgain(ApiView):
    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, diff_id: UUID) -> DiffOut:
        """Replace a stale diff with a new one that makes the same edits to the current version."""
        return _diff_out(services.propose_again(_diff(caller, diff_id), author=caller.person))


class Rollback(ApiView):
    @route(Action.CONFIGURE)
    def post(self, caller: Caller, diff_id: UUID, body: Reason) -> DiffOut:
        """Propose undoing the diff in force. The answer is a new, pending diff."""
        return _diff_out(services.roll_back(_diff(caller, diff_id), reason=body.reason, author=caller.person))


class Restore(ApiView):
    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, type: str, body: Restoration) -> DiffOut:
        """Propose a document as it stood at any version. Version 0 is the defaults."""
        diff = services.restore(
            caller.own_space(body.space_id),
            type,
            body.version,
            reason=body.reason,
            base_version=body.base_version,
            author=caller.person,
        )
        return _diff_out(diff)


class FromSandbox(ApiView):
    @route(Action.CONFIGURE, status=201)
    def post(self, caller: Caller, type: str, body: SandboxCopy) -> DiffOut:
        """In production, propose the document that is in force in the project's sandbox."""
        space = caller.own_space(body.space_id)
        diff = services.propose_from_sandbox(
            space, type, reason=body.reason, base_version=body.base_version, author=caller.person
        )
        return _diff_out(diff)


class Comparison(ApiView):
    @route(Action.CONFIGURE)
    def get(self, caller: Caller, type: str, query: ComparisonQuery) -> ComparisonOut:
        """What differs between any two versions. `to_version` defaults to the one in force."""
        space = caller.own_space(query.space_id)
        policy.require_reader(caller.person, space, type)
        old, new = (
            query.from_version,
            space.version_of(type) if query.to_version is None else query.to_version,
        )
        before, after = (selectors.document_at(space, type, version) for version in (old, new))
        changes = changes_between(space, type, before, after)
        return ComparisonOut(type, old, new, is_sensitive(changes), before, after, changes)


urlpatterns = [
    path("v1/config/types", Types.as_view()),
    path("v1/config/history", History.as_view()),
    path("v1/config/preview", Preview.as_view()),
    path("v1/config/diffs", Diffs.as_view()),
    path("v1/config/diffs/<uuid:diff_id>", OneDiff.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/consequences", DiffConsequences.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/approvers", Approvers.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/comments", Comments.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/approve", Approve.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/reject", Reject.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/withdraw", Withdraw.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/propose-again", ProposeAgain.as_view()),
    path("v1/config/diffs/<uuid:diff_id>/rollback", Rollback.as_view()),
    path("v1/config/<slug:type>", OneDocument.as_view()),
    path("v1/config/<slug:type>/compare", Comparison.as_view()),
    path("v1/config/<slug:type>/restore", Restore.as_view()),
    path("v1/config/<slug:type>/from-sandbox", FromSandbox.as_view()),
]

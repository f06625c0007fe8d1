from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import msgspec
from django.urls import path
from msgspec import Struct

from apps.access.bindings import Binding, bindings_in
from apps.access.models import AccessRequest, Consent
from apps.access.request_summaries import summary_of
from apps.access.rules import Action
from apps.access.services import decisions
from apps.access.two_person import Override
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.views.config import ApproverOut, CommentOut, NewComment, OptionalReason, comment_out
from apps.approvals import requests, selectors, services
from apps.approvals.consequences import Consequences, consequences_of_request
from apps.core.db.paging import paginate


class RequestQuery(PageQuery):
    status: Literal["pending", "applied", "rejected", "withdrawn"] | None = None


class ConsentOut(Struct):
    space_id: UUID
    approved_by: UUID | None
    approved_by_label: str | None
    approved_at: datetime | None
    overrides: list[Override]
    receipt_id: UUID | None


class RequestOut(Struct):
    request_id: UUID
    kind: AccessRequest.Kind
    summary: str
    status: str
    author_id: UUID
    author_label: str
    user_id: UUID | None
    email: str | None
    key_id: str | None
    source_id: UUID | None
    # The source's purposes, vendor, audience and ceiling, under `before` and `after`.
    source_change: dict[str, dict[str, Any]] | None
    roles: list[Binding]
    reason: str | None
    created_at: datetime
    spaces: list[ConsentOut]
    applies_at: datetime | None
    objected_at: datetime | None
    applied_by: AccessRequest.AppliedBy | None
    decided_by: UUID | None
    decided_by_label: str | None
    decided_at: datetime | None
    decision_reason: str | None


def _consent_out(consent: Consent) -> ConsentOut:
    return ConsentOut(
        space_id=consent.space_id,
        approved_by=consent.given_by_id,
        approved_by_label=consent.given_by.email if consent.given_by else None,
        approved_at=consent.given_at,
        overrides=msgspec.convert(consent.overrides, list[Override]),
        receipt_id=consent.receipt_id,
    )


def _request_out(request: AccessRequest) -> RequestOut:
    return RequestOut(
        request_id=request.id,
        kind=AccessRequest.Kind(request.kind),
        summary=summary_of(request),
        status=request.status,
        author_id=request.author_id,
        author_label=request.author.email,
        user_id=request.subject_id,
        email=request.subject.email if request.subject else None,
        key_id=request.key_id,
        source_id=request.source_id,
        source_change=request.source_change,
        roles=bindings_in(request.roles),
        reason=request.reason or None,
        created_at=request.created_at,
        spaces=[_consent_out(consent) for consent in request.consents.all()],
        applies_at=request.applies_at,
        objected_at=request.objected_at,
        applied_by=AccessRequest.AppliedBy(request.applied_by) if request.applied_by else None,
        decided_by=request.decided_by_id,
        decided_by_label=request.decided_by_label or None,
        decided_at=request.decided_at,
        decision_reason=request.decision_reason or None,
    )


def _request(caller: Caller, request_id: UUID) -> AccessRequest:
    return requests.request_among(requests.requests_in(caller.person, caller.space), request_id)


class Requests(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def get(self, caller: Caller, query: RequestQuery) -> Reply[list[RequestOut]]:
        """The requests that the caller can decide, has made or is the subject of, newest first."""
        found = requests.requests_in(caller.person, caller.space)
        if query.status:
            found = found.filter(status=query.status)
        page = paginate(found, selectors.NEWEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, list(map(_request_out, page.items)), page.next_cursor)


class OneRequest(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def get(self, caller: Caller, request_id: UUID) -> RequestOut:
        """One request."""
        return _request_out(_request(caller, request_id))


class Approvers(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def get(self, caller: Caller, request_id: UUID) -> list[ApproverOut]:
        """Who can approve it now."""
        return [
            ApproverOut(user.id, user.email) for user in requests.deciders_of(_request(caller, request_id))
        ]


class RequestConsequences(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def get(self, caller: Caller, request_id: UUID) -> Consequences:
        """Which source would start or stop reading whose events, if a `wider_recall` request were approved."""
        return consequences_of_request(_request(caller, request_id))


class Comments(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def get(self, caller: Caller, request_id: UUID, query: PageQuery) -> Reply[list[CommentOut]]:
        """A request's comments, oldest first."""
        comments = selectors.comments_on(_request(caller, request_id))
        page = paginate(comments, selectors.OLDEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, list(map(comment_out, page.items)), page.next_cursor)

    @route(Action.TAKE_PART_IN_REQUESTS, status=201)
    def post(self, caller: Caller, request_id: UUID, body: NewComment) -> CommentOut:
        """Comment on a request."""
        request = _request(caller, request_id)
        return comment_out(services.comment_on_request(request, body.text, author=caller.person))


class Approve(ApiView):
    @route(Action.DECIDE_REQUESTS)
    def post(self, caller: Caller, request_id: UUID) -> RequestOut:
        """Approve a request for the caller's spaces. It stays `pending` until all of its spaces agree."""
        return _request_out(decisions.approve(_request(caller, request_id), approver=caller.person))


class Reject(ApiView):
    @route(Action.DECIDE_REQUESTS)
    def post(self, caller: Caller, request_id: UUID, body: OptionalReason) -> RequestOut:
        """Turn a request down. Its link or key never works."""
        request = _request(caller, request_id)
        return _request_out(decisions.reject(request, reason=body.reason, reviewer=caller.person))


class Withdraw(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def post(self, caller: Caller, request_id: UUID, body: OptionalReason) -> RequestOut:
        """Take back a pending request of your own."""
        request = _request(caller, request_id)
        return _request_out(decisions.withdraw(request, reason=body.reason, author=caller.person))


class Object(ApiView):
    @route(Action.TAKE_PART_IN_REQUESTS)
    def post(self, caller: Caller, request_id: UUID) -> RequestOut:
        """Stop a request about yourself from applying by itself after 72 hours."""
        return _request_out(decisions.object_to(_request(caller, request_id), subject=caller.person))


urlpatterns = [
    path("v1/requests", Requests.as_view()),
    path("v1/requests/<uuid:request_id>", OneRequest.as_view()),
    path("v1/requests/<uuid:request_id>/approvers", Approvers.as_view()),
    path("v1/requests/<uuid:request_id>/consequences", RequestConsequences.as_view()),
    path("v1/requests/<uuid:request_id>/comments", Comments.as_view()),
    path("v1/requests/<uuid:request_id>/approve", Approve.as_view()),
    path("v1/requests/<uuid:request_id>/reject", Reject.as_view()),
    path("v1/requests/<uuid:request_id>/withdraw", Withdraw.as_view()),
    path("v1/requests/<uuid:request_id>/object", Object.as_view()),
]

from datetime import date, datetime
from uuid import UUID

from django.http import HttpResponse
from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing, zip_response
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.core.wire import Wire
from apps.reviews import selectors, services
from apps.reviews.entries import Choice, Entry, Gap, Inventory
from apps.reviews.export import export_review
from apps.reviews.inventory import take_inventory
from apps.reviews.models import AccessReview


class AsOf(Wire):
    # The end of this UTC day. Without it, now.
    as_of: date | None = None


class ReviewDecisions(Wire):
    # By the id of each entry.
    decisions: dict[str, Choice]


class ReviewDiscard(Wire):
    reason: str


class ReviewSignOff(Wire):
    # The review's `digest` as the signer read it.
    digest: str
    reason: str


class ReviewSummary(Struct):
    review_id: UUID
    as_of: datetime
    started_at: datetime
    started_by: str
    signed_off_at: datetime | None
    signed_off_by: str | None


class ReviewOut(ReviewSummary):
    digest: str
    entries: list[Entry]
    gaps: list[Gap]


def _summary(review: AccessReview) -> tuple[UUID, datetime, datetime, str, datetime | None, str | None]:
    signed = (review.signed_off_at, review.signed_off_by or None)
    return (review.id, review.as_of, review.started_at, review.started_by, *signed)


def _review_out(review: AccessReview) -> ReviewOut:
    return ReviewOut(*_summary(review), review.digest(), review.inventory.entries, review.inventory.gaps)


class Access(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, query: AsOf) -> Inventory:
        """Each person, service account, token and key that has access, now or at the end of a UTC day."""
        return take_inventory(query.as_of)


class Reviews(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, query: PageQuery) -> Listing[ReviewSummary]:
        """The access reviews, newest first."""
        page = selectors.reviews(query.cursor, query.limit)
        return Listing([ReviewSummary(*_summary(review)) for review in page.items], page.next_cursor)

    @route(Action.REVIEW_ACCESS, status=201)
    def post(self, caller: Caller, body: AsOf) -> ReviewOut:
        """Start a review of the access that there is now, or that there was at the end of a UTC day."""
        return _review_out(services.start_review(body.as_of, actor=caller.actor))


class OneReview(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, review_id: UUID) -> ReviewOut:
        """One review, with its entries and their decisions."""
        return _review_out(selectors.checked_review(review_id))


class Decisions(ApiView):
    @route(Action.REVIEW_ACCESS)
    def post(self, caller: Caller, review_id: UUID, body: ReviewDecisions) -> ReviewOut:
        """Keep or remove entries. Nothing is removed before the sign-off."""
        return _review_out(services.decide(selectors.review(review_id), body.decisions, actor=caller.actor))


class SignOff(ApiView):
    @route(Action.REVIEW_ACCESS)
    def post(self, caller: Caller, review_id: UUID, body: ReviewSignOff) -> ReviewOut:
        """Make the review's removals and close it. Every entry must have been decided."""
        review = selectors.review(review_id)
        return _review_out(
            services.sign_off(review, digest=body.digest, reason=body.reason, actor=caller.actor)
        )


class Discard(ApiView):
    @route(Action.REVIEW_ACCESS)
    def post(self, caller: Caller, review_id: UUID, body: ReviewDiscard) -> ReviewSummary:
        """Delete a review that is not signed off."""
        review = selectors.review(review_id)
        services.discard(review, reason=body.reason, actor=caller.actor)
        return ReviewSummary(*_summary(review))


class Export(ApiView):
    @route(Action.READ_PEOPLE)
    def post(self, caller: Caller, review_id: UUID) -> HttpResponse:
        """A signed ZIP file of a signed-off review, which `verify-case` checks offline."""
        file = export_review(selectors.review(review_id), actor=caller.actor)
        return zip_response(file.name, file.data)


urlpatterns = [
    path("v1/access", Access.as_view()),
    path("v1/access-reviews", Reviews.as_view()),
    path("v1/access-reviews/<uuid:review_id>", OneReview.as_view()),
    path("v1/access-reviews/<uuid:review_id>/decisions", Decisions.as_view()),
    path("v1/access-reviews/<uuid:review_id>/sign-off", SignOff.as_view()),
    path("v1/access-reviews/<uuid:review_id>/discard", Discard.as_view()),
    path("v1/access-reviews/<uuid:review_id>/export", Export.as_view()),
]

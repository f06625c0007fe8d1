from uuid import UUID

from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.models import Receipt
from apps.core.crypto.vault import ORGANISATION
from apps.core.db.locks import lock
from apps.core.db.paging import Page, paginate
from apps.core.errors import Conflict, NotFound
from apps.reviews.models import AccessReview


def reviews(cursor: str | None, limit: int = 50) -> Page[AccessReview]:
    return paginate(AccessReview.objects.defer("content"), ("-started_at", "-id"), cursor, limit)


def review(review_id: UUID) -> AccessReview:
    if found := AccessReview.objects.filter(id=review_id).first():
        return found
    raise NotFound(_("There is no such access review."))


def vouching_receipt(review: AccessReview) -> Receipt:
    """Returns the receipt of the review's last change, and refuses a review that has changed since."""
    receipts = Receipt.objects.filter(chain_id=ORGANISATION, target=review.target, detail__has_key="digest")
    last = receipts.order_by("seq").last()
    if not last or last.fault() or last.detail["digest"] != review.digest():
        raise Conflict(_("This review was changed outside the console, so it is no longer evidence."))
    return last


def checked_review(review_id: UUID) -> AccessReview:
    with transaction.atomic():
        # The review and its receipt must be read with no change committed in between.
        lock("people", shared=True)
        vouching_receipt(found := review(review_id))
    return found

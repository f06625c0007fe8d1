from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.approvals import policy
from apps.approvals.merging import carry_over
from apps.approvals.models import Comment, Diff
from apps.core.errors import NotFound
from apps.spaces import documents
from apps.spaces.models import Space
from apps.spaces.selectors import document_history

NEWEST_FIRST = ("-created_at", "-id")
OLDEST_FIRST = ("created_at", "id")


def diffs_for(person: Person, space: Space) -> QuerySet[Diff]:
    return space.diffs.filter(type__in=policy.readable_types(person, space)).select_related(
        "author", "decided_by"
    )


def diff_for(person: Person, space: Space, diff_id: UUID) -> Diff:
    diff = space.diffs.select_related("author", "decided_by").filter(id=diff_id).first()
    if not diff:
        raise NotFound(_("There is no such diff in this space."))
    policy.require_reader(person, space, diff.type)
    return diff


def pending_for(person: Person) -> list[Diff]:
    """Returns the pending diffs that the person may read in any space, oldest first."""
    return _pending_among(person, Diff.objects.select_related("author").order_by(*OLDEST_FIRST))


def count_waiting_for(person: Person) -> int:
    return len(policy.approvable_by(person, _pending_among(person, Diff.objects.all())))


def _pending_among(person: Person, diffs: QuerySet[Diff]) -> list[Diff]:
    spaces = {space.id: space for space in person.spaces}
    pending = [diff for diff in diffs.filter(status=Diff.Status.PENDING) if diff.space_id in spaces]
    for diff in pending:
        diff.space = spaces[diff.space_id]
    return [diff for diff in pending if diff.type in policy.readable_types(person, diff.space)]


def open_diffs(space: Space, document_type: str) -> QuerySet[Diff]:
    """Returns the diffs that could still be approved. Approving any one of them makes the others stale."""
    return space.diffs.filter(
        type=document_type, status=Diff.Status.PENDING, base_version=space.version_of(document_type)
    ).order_by(*OLDEST_FIRST)


def comments_on(diff: Diff) -> QuerySet[Comment]:
    return diff.comments.select_related("author").order_by(*OLDEST_FIRST)


def document_at(space: Space, document_type: str, version: int) -> Any:
    """Returns the document as it was at `version`. Version 0 is the defaults."""
    if version == 0:
        return documents.parse(document_type, None)
    if row := document_history(space, document_type).filter(version=version).first():
        return documents.parse(document_type, row.body)
    raise NotFound(_("This document has no such version."))


def on_current_version(diff: Diff) -> Any:
    """Returns the document in force with the edits of a stale diff applied to it."""
    base, edited = diff.sides
    return carry_over(diff.type, base=base, edited=edited, current=diff.space.document(diff.type))

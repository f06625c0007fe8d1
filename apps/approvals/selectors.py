from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet, Value
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import AccessRequest
from apps.access.services.decisions import decidable_by
from apps.access.ties import Ties
from apps.approvals import policy, requests
from apps.approvals.merging import carry_over
from apps.approvals.models import Comment, Diff, Topic, Unread
from apps.core.db.compiled import Compiled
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


@dataclass
class Inbox:
    """The diffs and requests that concern one person, in all their spaces, oldest first. Each is in one list only."""

    # They can approve these now.
    waiting: list[Topic] = field(default_factory=list)
    # Someone decided or commented on these since the person last opened them.
    unread: list[Topic] = field(default_factory=list)
    stale: list[Topic] = field(default_factory=list)
    others: list[Topic] = field(default_factory=list)


def inbox_of(person: Person) -> Inbox:
    inbox, kinds = Inbox(), {kind for (kind,) in _kinds_with_news(person.user.id)}
    if "diff" in kinds or "unread" in kinds:
        _add_diffs(inbox, person)
    if "request" in kinds or "unread" in kinds:
        _add_requests(inbox, person)
    for topics in vars(inbox).values():
        topics.sort(key=lambda topic: topic.created_at)
    return inbox


@Compiled
def _kinds_with_news(reader_id: UUID) -> QuerySet[Any, Any]:
    """Every page counts the inbox, which is usually empty. This shows that at a fraction of the cost."""
    diffs = Diff.objects.filter(status=Diff.Status.PENDING).values_list(Value("diff"))
    pending = AccessRequest.objects.filter(status=AccessRequest.Status.PENDING).values_list(Value("request"))
    return diffs.union(pending, Unread.objects.filter(reader_id=reader_id).values_list(Value("unread")))


def _add_diffs(inbox: Inbox, person: Person) -> None:
    spaces = {space.id: space for space in person.spaces}
    marked = Q(id__in=Unread.objects.filter(reader=person.user).values("diff_id"))
    found = Diff.objects.filter(marked | Q(status=Diff.Status.PENDING), space_id__in=spaces)
    diffs = []
    for diff in found.annotate(is_unread=marked).select_related("author").order_by(*OLDEST_FIRST):
        diff.space = spaces[diff.space_id]
        if diff.type in policy.readable_types(person, diff.space) and not diff.changes_nothing:
            diffs.append(diff)

    approvable = set(policy.approvable_by(person, diffs))
    for diff in diffs:
        if diff.is_unread:
            inbox.unread.append(diff)
        elif diff in approvable:
            inbox.waiting.append(diff)
        else:
            (inbox.stale if diff.is_stale else inbox.others).append(diff)


def _add_requests(inbox: Inbox, person: Person) -> None:
    marked = Q(id__in=Unread.objects.filter(reader=person.user).values("request_id"))
    found = requests.requests_for(person).filter(marked | Q(status=AccessRequest.Status.PENDING))
    ties = Ties()
    for request in found.annotate(is_unread=marked):
        if request.is_unread:
            inbox.unread.append(request)
        else:
            (inbox.waiting if decidable_by(person, request, ties) else inbox.others).append(request)


def count_waiting_for(person: Person) -> int:
    inbox = inbox_of(person)
    return len(inbox.waiting) + len(inbox.unread)


def open_diffs(space: Space, document_type: str) -> QuerySet[Diff]:
    """Returns the diffs that could still be approved. Approving any one of them makes the others stale."""
    return space.diffs.filter(
        type=document_type, status=Diff.Status.PENDING, base_version=space.version_of(document_type)
    ).order_by(*OLDEST_FIRST)


def comments_on(topic: Topic) -> QuerySet[Comment]:
    return topic.comments.select_related("author").order_by(*OLDEST_FIRST)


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

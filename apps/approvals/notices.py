"""Tells people what happened to a diff or a request, in their inbox and by e-mail.

The e-mail is only queued, and a job sends it, so nobody waits for a mail server.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone, translation

from apps.access.gate import Person
from apps.access.models import AccessRequest, User
from apps.access.request_summaries import summary_of
from apps.approvals import policy, requests
from apps.approvals.models import Diff, Notice, Topic, Unread, about
from apps.core.links import public_link
from apps.core.mail import as_message, send_queued

# An author who may approve their own diff usually does so at once, and then nobody needs to hear of it.
OWN_APPROVAL_GRACE = timedelta(minutes=5)


def queue_proposal(diff: Diff) -> None:
    if not settings.EMAIL_HOST:
        return
    approvers = policy.approvers(diff)
    delay = OWN_APPROVAL_GRACE if diff.author in approvers else timedelta()
    _queue(diff, Notice.Kind.PROPOSED, (user.id for user in approvers if user != diff.author), delay)


def follow_request(request: AccessRequest, event: str, by: UUID | None, **_: Any) -> None:
    """The person whom a request is about always hears of it, since it may be an attempt on their account."""
    kind, subject = Notice.Kind(event), {request.subject_id} if request.subject_id else set()
    if kind == Notice.Kind.PROPOSED:
        _mark_unread(request, subject - {by})
        _queue(request, kind, {user.id for user in requests.deciders_of(request)} | subject - {by})
    elif kind == Notice.Kind.COUNTING_DOWN:
        told = requests.reviewers_of(request) | subject
        _mark_unread(request, told - {request.author_id})
        _queue(request, kind, told)
    elif kind == Notice.Kind.LINK_USED:
        # Only by mail, since the inbox is now read by whoever used the link.
        _queue(request, kind, subject)
    else:
        announce(request, kind, by=by)


def announce(topic: Topic, kind: Notice.Kind, *, by: UUID | None) -> None:
    """Tells the topic's authors, and those who commented on it, of someone else's decision or comment."""
    involved = topic.author_ids if isinstance(topic, Diff) else {topic.author_id, topic.subject_id}
    authors = {one for one in involved if one and one != by}
    readers = authors.union(one for one in topic.comments.values_list("author_id", flat=True) if one != by)
    _mark_unread(topic, readers)
    _queue(topic, kind, readers if kind == Notice.Kind.COMMENTED else authors)


def _mark_unread(topic: Topic, readers: Iterable[UUID]) -> None:
    marks = (Unread(**about(topic), reader_id=one) for one in sorted(readers))
    Unread.objects.bulk_create(marks, ignore_conflicts=True)


def _queue(topic: Topic, kind: Notice.Kind, to: Iterable[UUID], delay: timedelta = timedelta()) -> None:
    if settings.EMAIL_HOST:
        due_at = timezone.now() + delay
        Notice.objects.bulk_create(
            Notice(**about(topic), recipient_id=one, kind=kind, due_at=due_at) for one in to
        )


def mark_read(topic: Topic, reader: User) -> None:
    # It is looked up first, so that opening a page usually needs no write.
    if mark := topic.unreads.filter(reader=reader).first():
        mark.delete()


def send_due() -> None:
    send_queued(Notice.objects.select_related("recipient", "diff__space__project", "diff__author"), _message)


def _is_still_wanted(notice: Notice) -> bool:
    person, topic = Person(notice.recipient), notice.topic
    if person.user.is_service:
        return False
    if isinstance(topic, AccessRequest):
        if not (person.user.last_login or person.user.has_usable_password()):
            return False  # They have not accepted their invitation, and may not know of it.
        if notice.kind == Notice.Kind.LINK_USED:
            return True
        if notice.kind == Notice.Kind.COUNTING_DOWN:
            return bool(topic.applies_at)  # This one also goes to reviewers who have lost their access.
        is_news = topic.is_pending or notice.kind != Notice.Kind.PROPOSED
        return is_news and person.user.is_active and requests.requests_for(person).contains(topic)
    if notice.kind == Notice.Kind.PROPOSED:
        return bool(policy.approvable_by(person, [topic]))
    return topic.type in policy.readable_types(person, topic.space)


def _message(notice: Notice) -> EmailMessage | None:
    """Writes the e-mail. It leaves out reasons, comments and webhook addresses, which may hold a token."""
    if not _is_still_wanted(notice):
        return None
    topic = notice.topic
    with translation.override(notice.recipient.language):
        text = _about_diff(topic, notice) if isinstance(topic, Diff) else _about_request(topic, notice)
    return as_message(text, notice.recipient.email)


def _about_diff(diff: Diff, notice: Notice) -> str:
    context = {
        "diff": diff,
        "changes": policy.changes_of(diff),
        "shows_values": diff.type != "webhook-endpoints",
        "link": public_link(reverse("diff", args=[diff.space.slug, diff.id])),
    }
    return render_to_string(f"approvals/mail/{notice.kind}.txt", context)


def _about_request(request: AccessRequest, notice: Notice) -> str:
    context = {
        "asked": request,
        "kind": notice.kind,
        "summary": summary_of(request),
        "spaces": ", ".join(sorted(consent.space.slug for consent in request.consents.all())),
        "is_subject": notice.recipient_id == request.subject_id,
        "link": public_link(reverse("request", args=[request.id])),
    }
    return render_to_string("approvals/mail/request.txt", context)

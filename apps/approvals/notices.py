"""Tells people what happened to a diff, in their inbox and by e-mail.

A request only queues the e-mail and a job sends it, so no request waits for a mail server.
"""

import logging
from datetime import timedelta

from django.conf import settings
from django.core.mail import EmailMessage
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone, translation

from apps.access.gate import Person
from apps.access.models import User
from apps.approvals import policy
from apps.approvals.models import Diff, Notice, Unread
from apps.core.links import public_link

logger = logging.getLogger(__name__)

# An author who may approve their own diff usually does so at once, and then nobody needs to hear of it.
OWN_APPROVAL_GRACE = timedelta(minutes=5)
# The wait doubles with each attempt, so the last attempt is made after about 17 hours.
FIRST_RETRY = timedelta(minutes=2)
MAX_ATTEMPTS = 10
BATCH = 20


def queue_proposal(diff: Diff) -> None:
    if not settings.EMAIL_HOST or diff.changes_nothing:
        return
    approvers = policy.approvers(diff)
    due_at = timezone.now() + (OWN_APPROVAL_GRACE if diff.author in approvers else timedelta())
    Notice.objects.bulk_create(
        Notice(diff=diff, recipient=user, kind=Notice.Kind.PROPOSED, due_at=due_at)
        for user in approvers
        if user != diff.author
    )


def announce(diff: Diff, kind: Notice.Kind, *, by: User) -> None:
    """Tells the diff's authors, and those who commented on it, of someone else's decision or comment."""
    authors = diff.author_ids - {by.id}
    readers = sorted(authors.union(diff.comments.exclude(author=by).values_list("author_id", flat=True)))
    Unread.objects.bulk_create((Unread(diff=diff, reader_id=one) for one in readers), ignore_conflicts=True)
    if settings.EMAIL_HOST:
        Notice.objects.bulk_create(
            Notice(diff=diff, recipient_id=one, kind=kind, due_at=timezone.now())
            for one in (authors if kind == Notice.Kind.DECIDED else readers)
        )


def mark_read(diff: Diff, reader: User) -> None:
    # It is looked up first, so that opening a page usually needs no write.
    if mark := diff.unread.filter(reader=reader).first():
        mark.delete()


def send_due() -> None:
    if not settings.EMAIL_HOST:
        return
    due = Notice.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    for notice in due.select_related("recipient", "diff__space__project", "diff__author")[:BATCH]:
        if _claim(notice) and _send_or_give_up(notice):
            notice.delete()


def _claim(notice: Notice) -> bool:
    """Claims the notice for this worker, and returns False if another worker claimed it first.

    It also schedules the next attempt, in case this worker dies while sending.
    """
    retry_at = timezone.now() + FIRST_RETRY * 2**notice.attempts
    unclaimed = Notice.objects.filter(id=notice.id, attempts=notice.attempts)
    notice.attempts += 1
    return bool(unclaimed.update(attempts=notice.attempts, due_at=retry_at))


def _send_or_give_up(notice: Notice) -> bool:
    if not _is_still_wanted(notice):
        return True
    try:
        with translation.override(notice.recipient.language):
            _message(notice).send()
    except (OSError, ValueError) as error:
        # A mail server's answer may quote the recipient, so only the type of the error is logged.
        logger.warning(
            "E-mail about diff %s failed with %s, attempt %d of %d.",
            *(notice.diff_id, type(error).__name__, notice.attempts, MAX_ATTEMPTS),
        )
        return notice.attempts >= MAX_ATTEMPTS
    return True


def _is_still_wanted(notice: Notice) -> bool:
    person, diff = Person(notice.recipient), notice.diff
    if notice.kind == Notice.Kind.PROPOSED:
        return bool(policy.approvable_by(person, [diff]))
    return diff.type in policy.readable_types(person, diff.space)


def _message(notice: Notice) -> EmailMessage:
    """Writes the e-mail. It leaves out reasons, comments and webhook addresses, which may hold a token."""
    diff = notice.diff
    context = {
        "diff": diff,
        "changes": policy.changes_of(diff),
        "shows_values": diff.type != "webhook-endpoints",
        "link": public_link(reverse("diff", args=[diff.space.slug, diff.id])),
    }
    subject, _, body = render_to_string(f"approvals/mail/{notice.kind}.txt", context).partition("\n")
    return EmailMessage(
        subject, body.lstrip(), to=[notice.recipient.email], headers={"Auto-Submitted": "auto-generated"}
    )

"""Sends e-mail from a queue in the database, so that no request waits for a mail server."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage
from django.db import models
from django.utils import timezone

logger = logging.getLogger(__name__)

# The wait doubles with each attempt, so the last attempt is made after about 17 hours.
FIRST_RETRY = timedelta(minutes=2)
MAX_ATTEMPTS = 10
BATCH = 20


class QueuedMail(models.Model):
    """An e-mail that waits to be sent. Its `__str__` says what it is about, for the log."""

    due_at = models.DateTimeField(db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)

    class Meta:
        abstract = True


def as_message(text: str, address: str) -> EmailMessage:
    """Takes a rendered template, which has its subject above a line of three hyphens."""
    subject, _, body = text.partition("\n---\n")
    return EmailMessage(" ".join(subject.split()), body, to=[address])


def send_queued(queue: models.QuerySet[Any], write: Callable[[Any], EmailMessage | None]) -> None:
    """Sends those that are due. `write` returns None for one that is no longer wanted."""
    if not settings.EMAIL_HOST:
        return
    for mail in queue.filter(due_at__lte=timezone.now()).order_by("due_at", "id")[:BATCH]:
        if _claim(mail) and _send_or_give_up(mail, write):
            mail.delete()


def _claim(mail: Any) -> bool:
    """Claims it for this worker, and returns False if another worker claimed it first.

    It also schedules the next attempt, in case this worker dies while sending.
    """
    retry_at = timezone.now() + FIRST_RETRY * 2**mail.attempts
    unclaimed = type(mail).objects.filter(id=mail.id, attempts=mail.attempts)
    mail.attempts += 1
    return bool(unclaimed.update(attempts=mail.attempts, due_at=retry_at))


def _send_or_give_up(mail: QueuedMail, write: Callable[[Any], EmailMessage | None]) -> bool:
    try:
        if message := write(mail):
            message.extra_headers["Auto-Submitted"] = "auto-generated"
            message.send()
    except (OSError, ValueError) as error:
        # A mail server's answer may quote the recipient, so only the type of the error is logged.
        logger.warning(
            "E-mail about %s failed with %s, attempt %d of %d.",
            *(mail, type(error).__name__, mail.attempts, MAX_ATTEMPTS),
        )
        return mail.attempts >= MAX_ATTEMPTS
    return True

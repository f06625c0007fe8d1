"""Tells of an alert's start and end, in the feed, at webhook endpoints and by e-mail.

A message has the rule, the source's name and figures. It has nothing that a sender wrote, not even a tool's name.
"""

from datetime import datetime
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import Exists, OuterRef
from django.urls import reverse
from django.utils import timezone, translation
from django.utils.translation import gettext as _

from apps.access.models import User
from apps.alerts import wording
from apps.alerts.models import Alert, Mail
from apps.alerts.selectors import rules_of, view_of
from apps.core.links import public_link, public_url
from apps.core.mail import send_queued
from apps.spaces.documents import as_json
from apps.spaces.models import Space
from apps.webhooks import feed


def tell(space: Space, alert: Alert, *, is_end: bool) -> None:
    """Call it in the transaction that starts or ends the alert."""
    rule = rules_of(space).get(alert.rule_id, alert.rule)
    if settings.EMAIL_HOST:
        Mail.objects.bulk_create(
            Mail(alert=alert, address=address, is_end=is_end, due_at=timezone.now())
            for address in rule.emails
        )
    with translation.override(settings.LANGUAGE_CODE):
        words = {"summary": "\n".join(_lines(alert, is_end=is_end)), "url": _link(alert)}
    event_type = "alert.ended" if is_end else "alert.started"
    feed.publish(space, event_type, [as_json(view_of(alert)) | words], skipping=rule.skip_endpoints)  # type: ignore[arg-type]


def send_mail() -> None:
    start_waits = Mail.objects.filter(
        alert=OuterRef("alert"), address=OuterRef("address"), id__lt=OuterRef("id")
    )
    queue = Mail.objects.exclude(Exists(start_waits)).select_related("alert__space__project", "alert__source")
    send_queued(queue, _message)


def _message(mail: Mail) -> EmailMessage | None:
    alert, user = mail.alert, User.objects.filter(email__iexact=mail.address).first()
    if user and not user.is_active:
        return None
    with translation.override(user.language if user and user.language else settings.LANGUAGE_CODE):
        subject, *lines = _lines(alert, is_end=mail.is_end)
    # A worker that dies just after sending sends again. Mail systems know the copy by its id.
    start, end = (f"<{alert.id}.{edge}@{urlsplit(public_url()).hostname}>" for edge in ("start", "end"))
    headers = {"Message-ID": end, "In-Reply-To": start} if mail.is_end else {"Message-ID": start}
    return EmailMessage(
        subject, "\n".join([*lines, "", _link(alert), ""]), to=[mail.address], headers=headers
    )


def _lines(alert: Alert, *, is_end: bool) -> list[str]:
    """The first is a title."""
    space, rule = alert.space, alert.rule
    place = f"{space.project.name} ({space.get_environment_display()})"
    names = {
        "rule": wording.name_of(rule),
        "place": f"{alert.source.name}, {place}" if alert.source else place,
    }

    def local(moment: datetime) -> str:
        return f"{moment.astimezone(space.zone):%Y-%m-%d %H:%M} ({space.time_zone})"

    title = _("Ended: %(rule)s in %(place)s") if is_end else _("Firing: %(rule)s in %(place)s")
    lines = [
        title % names,
        _("Started at %(time)s. %(finding)s")
        % {"time": local(alert.started_at), "finding": wording.finding_of(rule, alert.value, alert.count)},
    ]
    if is_end and alert.ended_at:
        ending = {"time": local(alert.ended_at), "outcome": alert.get_outcome_display()}
        lines.insert(1, _("Ended at %(time)s. %(outcome)s.") % ending)
    # A name with a line break in it must not start a header or a line of its own.
    return [" ".join(line.split()) for line in lines]


def _link(alert: Alert) -> str:
    return public_link(reverse("alert", args=[alert.space.slug, alert.id]))

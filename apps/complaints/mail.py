"""Tells security of a new referral, and whoever made it of a grant or a refusal.

The e-mail leaves out the reasons and the ticket, which may be about a customer.
"""

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone, translation

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import RULES, Action
from apps.access.selectors import holders
from apps.complaints.models import Referral, ReferralMail
from apps.core.links import public_link
from apps.core.mail import as_message, send_queued


def tell_security(referral: Referral) -> None:
    reviewers = holders(referral.space, RULES[Action.HOLD_AND_ERASE].roles)
    _queue(referral, reviewers.exclude(email=referral.referred_by))


def tell_referrer(referral: Referral) -> None:
    _queue(referral, User.objects.filter(email=referral.referred_by))


def send_due() -> None:
    send_queued(ReferralMail.objects.select_related("recipient", "referral__space"), _message)


def _queue(referral: Referral, recipients: QuerySet[User]) -> None:
    if settings.EMAIL_HOST:
        now = timezone.now()
        ReferralMail.objects.bulk_create(
            ReferralMail(referral=referral, recipient=user, due_at=now) for user in recipients
        )


def _message(mail: ReferralMail) -> EmailMessage | None:
    referral, person = mail.referral, Person(mail.recipient)
    if not (path := _page_for(person, referral)):
        return None
    with translation.override(person.user.language):
        text = render_to_string("complaints/mail.txt", {"referral": referral, "link": public_link(path)})
    return as_message(text, person.user.email)


def _page_for(person: Person, referral: Referral) -> str | None:
    """Returns None when a colleague has answered it already, or the person has lost their role."""
    space, is_waiting = referral.space, referral.status == Referral.Status.WAITING
    if person.user.email != referral.referred_by:
        is_wanted = is_waiting and person.may(Action.HOLD_AND_ERASE, space)
        return reverse("referrals", args=[space.slug]) if is_wanted else None
    if not person.may(Action.LOOK_UP, space):
        return None
    if referral.is_readable:
        return reverse("reading", args=[space.slug, referral.id])
    return reverse("complaint", args=[space.slug, referral.conversation_id]) if referral.declined_by else None

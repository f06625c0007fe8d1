"""What needs a second person in the demo: an approved service account, an invitation and a reading that wait."""

from django.contrib.auth.signals import user_logged_in

from apps.access.bindings import Binding
from apps.access.models import User
from apps.access.rules import Role
from apps.access.services import decisions, invitations, people, requests
from apps.complaints.models import Referral
from apps.complaints.referrals import refer
from apps.demo.company import Company, email_of


def play(company: Company, ago: int) -> None:
    if ago == 27:
        _add_a_service_account(company)
    elif ago == 2:
        invitations.invite(email_of("contractor"), _integration(company), actor=company.people["admin"].actor)
        _ask_to_read_the_latest_complaint(company)


def _integration(company: Company) -> list[Binding]:
    return [Binding(Role.INTEGRATION, company.space().id)]


def _add_a_service_account(company: Company) -> None:
    admin, reviewer = company.people["admin"], company.people["security"]
    # The rule starts once both have signed in.
    for person in (admin, reviewer):
        user_logged_in.send(User, request=None, user=person.user)
    account = people.add_service_account("settings-ci", _integration(company), actor=admin.actor)
    decisions.approve(requests.pending(subject=account).get(), approver=reviewer)


def _ask_to_read_the_latest_complaint(company: Company) -> None:
    space = company.space()
    latest = space.referrals.latest("created_at")
    refer(
        space,
        latest.conversation_id,
        Referral.Kind.READING,
        reason="I need the exact words of the quote to answer them.",
        ticket=latest.ticket,
        actor=company.people["review"].actor,
    )

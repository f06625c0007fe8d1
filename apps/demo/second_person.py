"""The two-person rule in the demo: one request that was approved, and one that waits."""

from django.contrib.auth.signals import user_logged_in

from apps.access.bindings import Binding
from apps.access.models import User
from apps.access.rules import Role
from apps.access.services import decisions, invitations, people, requests
from apps.demo.company import Company, email_of


def start_the_rule(company: Company) -> None:
    for role in ("admin", "security"):
        user_logged_in.send(User, request=None, user=company.people[role].user)


def add_a_service_account(company: Company) -> None:
    roles = [Binding(Role.INTEGRATION, company.space().id)]
    account = people.add_service_account("settings-ci", roles, actor=company.people["admin"].actor)
    decisions.approve(requests.pending(subject=account).get(), approver=company.people["security"])


def invite_a_contractor(company: Company) -> None:
    roles = [Binding(Role.INTEGRATION, company.space().id)]
    invitations.invite(email_of("contractor"), roles, actor=company.people["admin"].actor)

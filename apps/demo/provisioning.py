"""A temporary worker whom the shop's identity provider adds, and later reports as having left."""

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.rules import Role
from apps.access.services import provisioning
from apps.access.services.people import person_with_email, set_roles
from apps.access.services.tokens import issue_token
from apps.demo.company import Company, email_of

EMAIL = email_of("holiday-cover")


def join(company: Company) -> None:
    user = provisioning.add_person(EMAIL)
    set_roles(user, [Binding(Role.REVIEW, company.space().id)], actor=company.people["admin"].actor)
    issue_token(user, company.space(), label="Help desk", actor=Person(user).actor)


def leave() -> None:
    provisioning.set_active(person_with_email(EMAIL), False)

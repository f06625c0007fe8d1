"""The shop's quarterly access review, which finds a token that nobody uses."""

from apps.access.services.tokens import issue_token
from apps.demo.company import Company
from apps.reviews.entries import Choice
from apps.reviews.services import decide, sign_off, start_review

FORGOTTEN = "Old laptop"


def forget_a_token(company: Company) -> None:
    integrator = company.people["integration"]
    issue_token(integrator.user, company.space(), days=365, label=FORGOTTEN, actor=integrator.actor)


def review_access(company: Company) -> None:
    """The admin decides on the reviewer's own account."""
    reviewer, admin = company.people["security"].actor, company.people["admin"].actor
    review = start_review(actor=reviewer)
    choices: dict[str, Choice] = {
        entry.id: "remove" if entry.name == FORGOTTEN else "keep" for entry in review.inventory.entries
    }
    decide(review, {reviewer.id: choices.pop(reviewer.id)}, actor=admin)
    review = decide(review, choices, actor=reviewer)
    sign_off(review, digest=review.digest(), reason="The quarterly review.", actor=reviewer)

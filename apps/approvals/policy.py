"""Who may see, propose and approve a diff."""

from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import DOCUMENT_ACTIONS, RULES, Action
from apps.access.selectors import holders, recently_reset_by
from apps.approvals.changes import Change, changes_between, is_sensitive
from apps.approvals.models import Diff
from apps.core.errors import NotFound
from apps.spaces import documents
from apps.spaces.models import Space

SECURITY_ROLES = frozenset({"security", "admin"})


def readable_types(person: Person, space: Space) -> list[str]:
    if person.may(Action.CONFIGURE_RECORDING, space):
        return list(DOCUMENT_ACTIONS)
    return [name for name, action in DOCUMENT_ACTIONS.items() if person.may(action, space)]


def require_reader(person: Person, space: Space, document_type: str) -> None:
    if document_type not in readable_types(person, space):
        require_writer(person, space, document_type)


def require_writer(person: Person, space: Space, document_type: str) -> None:
    if document_type not in DOCUMENT_ACTIONS:
        raise NotFound(_("There is no such document type."))
    person.require(DOCUMENT_ACTIONS[document_type], space)


def changes_of(diff: Diff) -> list[Change]:
    before, after = (documents.parse(diff.type, body) for body in (diff.before, diff.document))
    return changes_between(diff.space, diff.type, before, after)


def needs_security(diff: Diff) -> bool:
    return diff.sensitive or is_sensitive(changes_of(diff))


def approvers(diff: Diff) -> list[User]:
    if not needs_security(diff):
        return list(holders(diff.space, RULES[DOCUMENT_ACTIONS[diff.type]].roles))
    reviewers = list(holders(diff.space, SECURITY_ROLES))
    if not _needs_second_person(diff):
        return reviewers
    barred = {diff.author_id} | recently_reset_by(str(diff.author_id))
    return [user for user in reviewers if user.id not in barred]


def why_not_approver(person: Person, diff: Diff) -> str | None:
    if person.user in approvers(diff):
        return None
    if not needs_security(diff):
        return _("Only someone who could propose this change can approve it.")
    if not person.roles_in(diff.space) & SECURITY_ROLES:
        return _("This change is sensitive, so it needs someone with the security role.")
    if person.user.id == diff.author_id:
        return _("In production, a sensitive change needs a second person: you cannot approve your own.")
    return _("The author reset your credentials in the last 7 days, so someone else must approve this.")


def _needs_second_person(diff: Diff) -> bool:
    """Turning a feature off is an emergency stop, which security may pull alone."""
    turns_off = diff.type == "features" and set(diff.document["enabled"]) < set(diff.before["enabled"])
    return diff.space.is_production and not turns_off

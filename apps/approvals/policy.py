"""Who may see, propose and approve a diff."""

from collections.abc import Callable, Iterable
from functools import cache
from uuid import UUID

from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import DOCUMENT_ACTIONS, RULES, Action
from apps.access.selectors import grants_reaching, holders, recently_reset_by
from apps.approvals.changes import Change, changes_between, is_sensitive
from apps.approvals.models import Diff, Standing
from apps.core.errors import Forbidden, NotFound
from apps.spaces.models import Space

SECURITY_ROLES = frozenset({"security", "admin"})


def readable_types(person: Person, space: Space) -> list[str]:
    if person.may(Action.CONFIGURE_RECORDING, space):
        return list(DOCUMENT_ACTIONS)
    return writable_types(person, space)


def writable_types(person: Person, space: Space) -> list[str]:
    return [name for name, action in DOCUMENT_ACTIONS.items() if person.may(action, space)]


def require_reader(person: Person, space: Space, document_type: str) -> None:
    if document_type not in readable_types(person, space):
        require_writer(person, space, document_type)


def require_writer(person: Person, space: Space, document_type: str) -> None:
    if document_type not in DOCUMENT_ACTIONS:
        raise NotFound(_("There is no such document type."))
    person.require(DOCUMENT_ACTIONS[document_type], space)


def changes_of(diff: Diff) -> list[Change]:
    return changes_between(diff.space, diff.type, *diff.sides)


def needs_security(diff: Diff) -> bool:
    return diff.sensitive or is_sensitive(changes_of(diff))


def needs_second_person(diff: Diff) -> bool:
    """Says whether someone other than the author must approve the diff.

    Turning a feature off is an emergency stop, so a person with the security role may approve that alone.
    """
    turns_off = diff.type == "features" and set(diff.document["enabled"]) < set(diff.before["enabled"])
    return diff.sensitive and diff.space.is_production and not turns_off


def approving_roles(diff: Diff) -> frozenset[str]:
    return SECURITY_ROLES if diff.sensitive else proposing_roles(diff)


def proposing_roles(diff: Diff) -> frozenset[str]:
    return RULES[DOCUMENT_ACTIONS[diff.type]].roles


def approvers(diff: Diff) -> list[User]:
    barred = _barred(diff, recently_reset_by)
    return [user for user in holders(diff.space, approving_roles(diff)) if user.id not in barred]


def approvable_by(person: Person, diffs: Iterable[Diff]) -> list[Diff]:
    reset_by = cache(recently_reset_by)
    return [diff for diff in diffs if diff.is_open and not why_not_approver(person, diff, reset_by)]


def why_not_approver(
    person: Person, diff: Diff, reset_by: Callable[[str], set[UUID]] = recently_reset_by
) -> str | None:
    if not person.roles_in(diff.space) & approving_roles(diff):
        if diff.sensitive:
            return _("This change is sensitive, so it needs someone with the security role.")
        return _("Only someone who could propose this change can approve it.")
    if person.user.id not in _barred(diff, reset_by):
        return None
    if person.user.id in diff.author_ids:
        return _("In production, a sensitive change needs a second person: you cannot approve your own.")
    return _("The author reset your credentials in the last 7 days, so someone else must approve this.")


def may_reject(person: Person, diff: Diff) -> bool:
    """Rejecting takes the role that approving does, or an integrator could block security's emergency stop."""
    roles = SECURITY_ROLES if needs_security(diff) else proposing_roles(diff)
    return person.user.id == diff.author_id or bool(person.roles_in(diff.space) & roles)


def standing_of(user: User, space: Space, roles: Iterable[str]) -> Standing:
    """Describes how the person came to hold one of `roles`, using the oldest of their matching grants."""
    grants = grants_reaching(space, roles).filter(user=user).select_related("permission")
    if not (grant := grants.order_by("granted_at").first()):
        raise Forbidden(_("You no longer hold a role that can decide this."))
    role = grant.permission.codename
    return Standing(user.invited_by, user.created_at, role, grant.granted_by, grant.granted_at)


def _barred(diff: Diff, reset_by: Callable[[str], set[UUID]]) -> set[UUID]:
    authors = diff.author_ids if needs_second_person(diff) else set()
    return authors.union(*(reset_by(str(author_id)) for author_id in authors))

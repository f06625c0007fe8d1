"""Who may see, propose and approve a diff."""

from collections.abc import Iterable
from uuid import UUID

from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import User
from apps.access.rules import APPROVING_ROLES, DOCUMENT_ACTIONS, RULES, Action
from apps.access.selectors import grants_reaching, holders
from apps.access.ties import Ties
from apps.access.two_person import overrides_behind
from apps.approvals.changes import Change, changes_between, is_sensitive
from apps.approvals.models import Diff, Standing
from apps.core.errors import Forbidden, NotFound
from apps.spaces.models import Space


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
    return APPROVING_ROLES if diff.sensitive else proposing_roles(diff)


def proposing_roles(diff: Diff) -> frozenset[str]:
    return RULES[DOCUMENT_ACTIONS[diff.type]].roles


def approvers(diff: Diff) -> list[User]:
    ties = Ties()
    return [user for user in holders(diff.space, approving_roles(diff)) if not _is_barred(user, diff, ties)]


def approvable_by(person: Person, diffs: Iterable[Diff]) -> list[Diff]:
    ties = Ties()
    return [diff for diff in diffs if diff.is_open and not why_not_approver(person, diff, ties)]


def why_not_approver(person: Person, diff: Diff, ties: Ties | None = None) -> str | None:
    if person.user.is_service:
        return _("A service account can propose a change, and never approve one.")
    if not person.roles_in(diff.space) & approving_roles(diff):
        if diff.sensitive:
            return _("This change is sensitive, so it needs someone with the security role.")
        return _("Only someone who could propose this change can approve it.")
    if not _is_barred(person.user, diff, ties or Ties()):
        return None
    if person.user.id == diff.author_id or (person.user.id in diff.author_ids and not diff.author.is_service):
        return _("In production, a sensitive change needs a second person: you cannot approve your own.")
    if person.user.id in diff.author_ids:
        return _("You issued the token that proposed this, so you count as an author and cannot approve it.")
    return _(
        "One person could be holding both your account and the author's, after an unconfirmed invitation or "
        "a reset of credentials. Someone else must approve this."
    )


def may_reject(person: Person, diff: Diff) -> bool:
    """Rejecting takes the role that approving does, or an integrator could block security's emergency stop."""
    roles = APPROVING_ROLES if needs_security(diff) else proposing_roles(diff)
    has_a_say = not person.user.is_service and bool(person.roles_in(diff.space) & roles)
    return person.user.id == diff.author_id or has_a_say


def standing_of(user: User, diff: Diff, roles: Iterable[str]) -> Standing:
    """Describes how the person came to hold one of `roles`, using the oldest of their matching grants."""
    grants = grants_reaching(diff.space, roles).filter(user=user).select_related("permission")
    if not (grant := grants.order_by("granted_at").first()):
        raise Forbidden(_("You no longer hold a role that can decide this."))
    return Standing(
        invited_by=user.invited_by,
        invited_at=user.created_at,
        role=grant.permission.codename,
        granted_by=grant.granted_by,
        granted_at=grant.granted_at,
        approved_by=grant.approved_by,
        overrides=overrides_behind([user.id, *diff.author_ids], diff.space),
    )


def _is_barred(user: User, diff: Diff, ties: Ties) -> bool:
    if not needs_second_person(diff):
        return False
    if not diff.space.two_person_since:
        # Nobody could confirm an invited account yet, so its tie would leave a team of two with no approver.
        return ties.join_by_a_reset(user.id, diff.author_ids)
    return ties.join(user.id, diff.author_ids.union(map(UUID, diff.tied_ids)), diff.space)

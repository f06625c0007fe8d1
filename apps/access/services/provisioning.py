"""What the identity provider does to people through SCIM. It is trusted, so none of this waits for approval.

The caller holds the lock on people.
"""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.db import transaction

from apps.access.bindings import bindings_of
from apps.access.models import Grant, Identity, User
from apps.access.services import credentials, people, sso
from apps.access.services.history import record_change
from apps.audit.actors import system
from apps.core.errors import Conflict

SCIM = system("SCIM")
_REASON = "The identity provider asked for it."


class LastAdmin(Conflict):
    def __init__(self, user: User) -> None:
        super().__init__(
            "This is the console's last admin. Their sessions, tokens, password and single sign-on link are "
            "removed, but the account stays active until there is another admin. On the server, `recover` opens it."
        )
        self.user = user


def add_person(email: str) -> User:
    # The link that creates the first admin stops working as soon as there is any account.
    if not User.objects.exists():
        raise Conflict("Create the console's first admin before provisioning anyone.")
    user = people.create_user(email, actor=SCIM)
    record_change(user, "provisioned", actor=SCIM)
    return user


def change_address(user: User, email: str) -> None:
    if email == user.email:
        return
    earlier, email = user.email, people.clean_personal_email(email)
    if User.objects.filter(email=email).exists():
        raise Conflict("Another account in the console already has this e-mail address.")
    user.email = email
    user.save(update_fields=["email"])
    record_change(user, "email_changed", actor=SCIM, detail={"earlier": earlier})


def set_active(user: User, active: bool) -> None:
    if active == user.is_active:
        return
    if not active:
        try:
            people.deactivate(user, reason=_REASON, actor=SCIM)
        except Conflict:
            raise LastAdmin(user) from None
        return
    # Providers send `active` with every update, which must not undo what an admin or a review decided.
    if user.access_changes.filter(kind="deactivated").latest("at").actor_id != SCIM.id:
        raise Conflict(
            "This person was deactivated in the console, so only an admin there can reactivate them."
        )
    people.reactivate(user, reason=_REASON, actor=SCIM)


def remove_person(user: User) -> None:
    """Leaves no role and no way in, because the address may later be given to someone else."""
    set_active(user, False)
    before = bindings_of([user])[user.id]
    Grant.objects.filter(user=user).delete()
    people.record_roles(user, "roles_changed", before, actor=SCIM)
    _end_every_way_in(user, "deprovisioned")


@transaction.atomic
def lock_out(user: User) -> None:
    """For the last admin, who cannot be deactivated."""
    people.lock_person(user)
    _end_every_way_in(user, "locked_out")


def groups_changed(user_ids: Collection[UUID], earlier_names: Sequence[str], names: Sequence[str]) -> None:
    """Updates the roles of the people who joined or left a group, or whose group was renamed."""
    if any(sso.mapped_roles([*earlier_names, *names])):
        sso.follow_groups(User.objects.filter(id__in=user_ids), [], left=earlier_names, actor=SCIM)


def _end_every_way_in(user: User, kind: str) -> None:
    user.set_unusable_password()
    user.save(update_fields=["password"])
    user.invitations.all().delete()
    Identity.objects.filter(user=user).delete()
    credentials.remove_second_factor(user)
    credentials.end_sessions(user)
    record_change(user, kind, actor=SCIM, detail={"tokens": credentials.revoke_tokens(user)})

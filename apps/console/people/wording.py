"""Roles and access history, in plain words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

import msgspec
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from apps.access.bindings import Binding
from apps.access.models import AccessChange, Grant
from apps.access.rules import Role
from apps.spaces.models import Source, Space
from apps.spaces.selectors import all_spaces

WHOLE_ORGANISATION = _("Whole organisation")

CHANGE_NAMES = {
    "invited": _("Invited"),
    "invited_again": _("Invited again"),
    "requested": _("A change was requested"),
    "left_to_sso": _("Password, second factor and tokens removed, leaving single sign-on"),
    "invitation_accepted": _("Password set through a link"),
    "roles_changed": _("Roles changed"),
    "deactivated": _("Deactivated"),
    "reactivated": _("Reactivated"),
    "signed_out": _("Signed out everywhere"),
    "password_reset": _("Password link issued"),
    "password_changed": _("Password changed"),
    "second_factor_added": _("Second factor set up"),
    "passkey_added": _("Passkey added"),
    "passkey_removed": _("Passkey removed"),
    "second_factor_reset": _("Second factor reset"),
    "recovery_codes_replaced": _("Recovery codes replaced"),
    "recovery_code_used": _("Recovery code used"),
    "token_issued": _("Token issued"),
    "token_revoked": _("Token revoked"),
    "sso_person_created": _("Joined by single sign-on"),
    "provisioned": _("Added by the identity provider"),
    "email_changed": _("Address changed"),
    "deprovisioned": _("Deleted by the identity provider"),
    "locked_out": _("Locked out by the identity provider"),
    "sso_linked": _("Linked to single sign-on"),
    "sso_unlinked": _("Unlinked from single sign-on"),
    "sso_roles_synced": _("Roles followed their groups"),
}


def place_name(space: Space | None) -> str:
    return f"{space.project.name} · {space.get_environment_display()}" if space else str(WHOLE_ORGANISATION)


@dataclass
class HistoryLine:
    change: AccessChange
    title: object
    gained: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)


class Wording:
    """Puts roles and history into words for one page. It reads the names of spaces and sources only once."""

    def roles(self, bindings: Iterable[Binding]) -> list[str]:
        names = []
        for binding in bindings:
            targets = binding.source_ids or ([binding.space_id] if binding.space_id else [])
            names += [f"{binding.role.label}: {self._names[target]}" for target in targets] or [
                str(binding.role.label)
            ]
        return names

    def grant(self, grant: Grant) -> dict[str, object]:
        place = self._names.get(UUID(grant.object_pk), WHOLE_ORGANISATION)
        return {"grant": grant, "role": Role(grant.permission.codename).label, "place": place}

    def history(self, changes: Sequence[AccessChange]) -> list[HistoryLine]:
        return [self._line(change) for change in changes]

    def _line(self, change: AccessChange) -> HistoryLine:
        detail = change.detail
        before = self.roles(msgspec.convert(detail.get("before", []), list[Binding]))
        after = self.roles(msgspec.convert(detail.get("after", detail.get("roles", [])), list[Binding]))
        return HistoryLine(
            change,
            _("Password link used")
            if detail.get("link") == "used"
            else CHANGE_NAMES.get(change.kind, change.kind),
            gained=[role for role in after if role not in before],
            lost=[role for role in before if role not in after],
        )

    @cached_property
    def _names(self) -> dict[UUID, str]:
        names = {space.id: place_name(space) for space in all_spaces()}
        sources = Source.objects.values_list("id", "name", "space_id")
        return names | {source_id: f"{name} ({names[space_id]})" for source_id, name, space_id in sources}

"""What a request would do, and what its approver should check first."""

from django.utils.translation import gettext_lazy as _

from apps.access.bindings import bindings_in
from apps.access.models import AccessRequest, User
from apps.access.rules import ROLE_DESCRIPTIONS
from apps.access.ties import Ties
from apps.approvals.changes import Change
from apps.console.sources.forms import SourceForm
from apps.console.sources.wording import AUDIENCE_NAMES

Kind = AccessRequest.Kind

_EFFECTS = {
    Kind.LINK: _("A link that its author has seen will set this person's password."),
    Kind.SECOND_FACTOR: _("Whoever next signs in with this person's password sets up a new second factor."),
    Kind.REACTIVATION: _("They can sign in again, with the roles, password and second factor that they had."),
    Kind.SSO_UNLINK: _(
        "The next account that the provider verifies with their e-mail address is linked in its place."
    ),
    Kind.KEY: _("Whoever has this key can hold, erase, revoke and read receipts. Its author has seen it."),
    Kind.WIDER_RECALL: _(
        "The rules under Recall apply by these settings, and release more with the new ones."
    ),
    Kind.CONFIRMATION: _(
        "This account got its link or its role without a second person. Until this is approved, an unused "
        "link does not work, and the two accounts cannot approve each other's changes."
    ),
}


def effects_of(request: AccessRequest) -> list[str]:
    if request.kind != Kind.ROLES:
        return [str(_EFFECTS[Kind(request.kind)])]
    roles = dict.fromkeys(binding.role for binding in bindings_in(request.roles))
    return [f"{role.label}: {ROLE_DESCRIPTIONS[role]}" for role in roles]


def source_changes_of(request: AccessRequest) -> list[Change]:
    def in_words(name: str, value: str | list[str] | None) -> str:
        text = ", ".join(value) if isinstance(value, list) else value or ""
        return str(AUDIENCE_NAMES[text] if name == "audience" else text or "—")

    before = request.source_before
    return [
        Change(str(SourceForm.base_fields[name].label), in_words(name, before[name]), in_words(name, value))
        for name, value in request.source_after.items()
        if value != before[name]
    ]


def cautions_of(request: AccessRequest, ties: Ties) -> list[str]:
    if not (subject := request.subject) or subject.is_service:
        return []
    hands = set().union(*(ties.hands_on([subject.id], consent.space) for consent in request.consents.all()))
    holders = User.objects.filter(id__in=hands - {subject.id}).order_by("email")
    names = {"who": subject.email, "holders": ", ".join(holder.email for holder in holders)}
    if holders:
        caution = _(
            "%(holders)s could be holding this account. Before you approve, ask %(who)s outside the console "
            "whether the account, or its link, is theirs alone."
        )
    else:
        caution = _("Before you approve, ask %(who)s outside the console whether they expect this.")
    return [caution % names]

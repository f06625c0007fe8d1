"""The actions on a person's access that need only a reason, with the words of their confirmation pages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext_lazy as _

from apps.access.models import AccessRequest
from apps.access.services import people, sso

BARS_APPROVALS = _("For 7 days neither of you can approve the other's sensitive changes in production.")


@dataclass(frozen=True)
class Act:
    service: Callable[..., object]
    button: Any
    consequences: list[Any]
    done: Any
    # Set if the action could let someone in. The admin must then have signed in recently, and for a guarded
    # account it makes a request of this kind. Actions that remove access never wait for either.
    opens_access: AccessRequest.Kind | None = None


ACTS = {
    "deactivate": Act(
        people.deactivate,
        _("Deactivate"),
        [
            _(
                "Their sessions and personal tokens end at once, and do not come back if they are reactivated."
            ),
            _("Invitations, password links and service accounts' tokens that they issued stop working."),
            _("Source keys that they issued go on working. Rotate any that they may have kept."),
        ],
        _("They are deactivated."),
    ),
    "reactivate": Act(
        people.reactivate,
        _("Reactivate"),
        [_("They can sign in again, with the roles, password and second factor that they had.")],
        _("They are active again."),
        opens_access=AccessRequest.Kind.REACTIVATION,
    ),
    "sign-out": Act(
        people.sign_out_everywhere,
        _("Sign out everywhere"),
        [
            _("Their sessions end and their personal tokens are revoked. They can sign in again."),
            _("Tokens that they issued for service accounts are revoked too."),
        ],
        _("Their sessions and tokens have ended."),
    ),
    "reset-second-factor": Act(
        people.reset_second_factor,
        _("Reset second factor"),
        [
            _("Their authenticator and recovery codes are removed, and their sessions end."),
            _("Whoever next signs in with their password sets up a new one. Make sure it is they who asked."),
            BARS_APPROVALS,
        ],
        _("Their second factor is reset."),
        opens_access=AccessRequest.Kind.SECOND_FACTOR,
    ),
    "unlink-sso": Act(
        sso.unlink,
        _("Unlink single sign-on"),
        [
            _("Their sessions and personal tokens end."),
            _(
                "The next account that the provider verifies with their e-mail address is linked in its place."
            ),
            BARS_APPROVALS,
        ],
        _("They are unlinked from single sign-on."),
        opens_access=AccessRequest.Kind.SSO_UNLINK,
    ),
}

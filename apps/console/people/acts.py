"""The actions on a person's access that need only a reason, with the words of their confirmation pages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext_lazy as _

from apps.access.services import people, sso

BARS_APPROVALS = _("For 7 days they cannot approve a sensitive production change that you propose.")


@dataclass(frozen=True)
class Act:
    service: Callable[..., object]
    button: Any
    consequences: list[Any]
    done: Any
    # True if the action could let someone in, in which case the admin must have signed in recently. Actions
    # that remove access never wait for that.
    opens_access: bool = False


ACTS = {
    "deactivate": Act(
        people.deactivate,
        _("Deactivate"),
        [
            _(
                "Their sessions and personal tokens end at once, and do not come back if they are reactivated."
            ),
            _("Invitations and password links that they issued stop working."),
            _("Source keys that they issued go on working. Rotate any that they may have kept."),
        ],
        _("They are deactivated."),
    ),
    "reactivate": Act(
        people.reactivate,
        _("Reactivate"),
        [_("They can sign in again, with the roles, password and second factor that they had.")],
        _("They are active again."),
        opens_access=True,
    ),
    "sign-out": Act(
        people.sign_out_everywhere,
        _("Sign out everywhere"),
        [_("Their sessions end and their personal tokens are revoked. They can sign in again.")],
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
        opens_access=True,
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
        opens_access=True,
    ),
}

"""Signing in, and the links that let a person set their password."""

from allauth.account import views as account
from allauth.account.utils import perform_login
from allauth.mfa.base import views as second_factor
from allauth.mfa.totp.views import activate_totp
from django.conf import settings
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import include, path
from django.views.generic import RedirectView

from apps.access.selectors import has_second_factor
from apps.access.services import invitations
from apps.console.pages import FORM, page
from apps.console.people.forms import InvitationForm


def invitation(request: HttpRequest, token: str) -> HttpResponse:
    invited = invitations.open_invitation(token).user
    form = InvitationForm.of(request, initial={"email": invited.email if invited else ""})
    form.fields["email"].disabled = invited is not None
    if form.is_valid():
        with form.showing_refusals():
            user = invitations.accept(
                token, password=form.cleaned_data["password"], email=form.cleaned_data["email"]
            )
            logout(request)
            return perform_login(request, user)
    context = {
        "form": form,
        "first_admin": invited is None,
        "enrolled": invited and has_second_factor(invited),
    }
    return render(request, "account/invitation.html", context)


class LoginView(account.LoginView):
    def get_context_data(self, **kwargs: object) -> dict[str, object]:
        return super().get_context_data(**kwargs) | {"sso_name": settings.SSO and settings.SSO.name}


_to_account = RedirectView.as_view(pattern_name="mfa_index")

urlpatterns = [
    path("invitation/<slug:token>", invitation, name="invitation"),
    path("account/login/", LoginView.as_view(), name="account_login"),
    path("account/logout/", account.logout, name="account_logout"),
    path("account/inactive/", account.account_inactive, name="account_inactive"),
    path("account/reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("account/password/", page(None, FORM)(account.password_change), name="account_change_password"),
    path("account/2fa/authenticate/", second_factor.authenticate, name="mfa_authenticate"),
    path("account/2fa/reauthenticate/", second_factor.reauthenticate, name="mfa_reauthenticate"),
    path("account/2fa/recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
    path("account/2fa/totp/", activate_totp, name="mfa_activate_totp"),
    # allauth needs these two names to exist. Both lead back to the account page, because only an admin's
    # reset can remove an authenticator app or give someone their first password.
    path("account/2fa/totp/remove/", _to_account, name="mfa_deactivate_totp"),
    path("account/password/set/", _to_account, name="account_set_password"),
]

"""Signing in, and the links that let a person set their password."""

from typing import Any

from allauth.account import views as account
from allauth.account.utils import perform_login
from allauth.mfa.totp.views import activate_totp
from django import forms
from django.contrib.auth import logout
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import include, path
from django.utils.translation import gettext_lazy as _
from django.views.generic import RedirectView

from apps.access.services import invitations
from apps.console.forms import Form


class InvitationForm(Form):
    email = forms.EmailField(label=_("E-mail address"), widget=forms.EmailInput({"autocomplete": "username"}))
    password = forms.CharField(
        label=_("Password"),
        strip=False,
        max_length=1024,
        validators=[validate_password],
        help_text=_("At least 12 characters."),
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    password_again = forms.CharField(
        label=_("Password again"), strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean(self) -> dict[str, Any]:
        typed = self.cleaned_data
        if "password" in typed and typed.get("password_again") != typed["password"]:
            self.add_error("password_again", _("The two passwords differ."))
        return typed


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
    return render(request, "account/invitation.html", {"form": form, "first_admin": invited is None})


urlpatterns = [
    path("invitation/<slug:token>", invitation, name="invitation"),
    path("account/login/", account.login, name="account_login"),
    path("account/logout/", account.logout, name="account_logout"),
    path("account/inactive/", account.account_inactive, name="account_inactive"),
    path("account/reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("account/password/", account.password_change, name="account_change_password"),
    path("account/2fa/", include("allauth.mfa.base.urls")),
    path("account/2fa/recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
    path("account/2fa/totp/", activate_totp, name="mfa_activate_totp"),
    # allauth links here, but a second factor is required: only an admin's reset removes one.
    path(
        "account/2fa/totp/remove/", RedirectView.as_view(pattern_name="mfa_index"), name="mfa_deactivate_totp"
    ),
]

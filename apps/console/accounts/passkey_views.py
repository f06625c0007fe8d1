"""Adding and removing a passkey, and confirming a sensitive step with one."""

from typing import Any

from allauth.mfa.webauthn import forms as webauthn_forms
from allauth.mfa.webauthn import views as webauthn
from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from apps.access import passkeys
from apps.console.confirming import Confirmation
from apps.console.forms import Form
from apps.console.pages import FORM, PageRequest, page, require_recent_sign_in


class AddPasskeyForm(webauthn_forms.AddWebAuthnForm):
    name = forms.CharField(
        label=gettext_lazy("Name"),
        max_length=64,
        required=False,
        help_text=gettext_lazy("It tells your passkeys apart, such as by the device that holds each."),
    )


class AddPasskey(webauthn.AddWebAuthnView):
    form_class = AddPasskeyForm

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        # allauth would build and check the form again, after its answer had used up the challenge.
        context = super().get_context_data() | kwargs
        return context | {"passkeys_work": passkeys.work_at(self.request)}

    @transaction.atomic
    def form_valid(self, form: Any) -> HttpResponse:
        """The transaction keeps the passkey and its receipt together."""
        return super().form_valid(form)


class ConfirmWithPasskey(webauthn.ReauthenticateWebAuthnView):
    def form_invalid(self, form: Any) -> HttpResponse:
        """allauth would leave for the sign-in page, and lose the step that waits."""
        return self.render_to_response(self.get_context_data() | {"form": form})


@page(None, FORM)
def remove_passkey(request: PageRequest, passkey_id: int) -> HttpResponse:
    heading = f"{_('Remove the passkey')}: {passkeys.passkey_of(request.user, passkey_id)}"

    def remove() -> HttpResponse:
        require_recent_sign_in(request)
        passkeys.remove_passkey(request.user, passkey_id, actor=request.person.actor)
        messages.success(request, _("The passkey is removed."))
        return redirect("mfa_index")

    consequences = [_("It no longer signs you in. If you lost its device, also sign out everywhere.")]
    back = reverse("mfa_index"), _("Your account")
    confirmation = Confirmation(heading, consequences, _("Remove the passkey"), *back, dangerous=True)
    return confirmation.respond(request, Form.of(request), remove)


urlpatterns = [
    path("account/2fa/passkeys/add/", AddPasskey.as_view(), name="mfa_add_webauthn"),
    path("account/2fa/passkeys/confirm/", ConfirmWithPasskey.as_view(), name="mfa_reauthenticate_webauthn"),
    path("account/2fa/passkeys/<int:passkey_id>/remove/", remove_passkey, name="passkey_remove"),
]

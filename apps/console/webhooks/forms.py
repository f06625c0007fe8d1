from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.console.forms import Form, reason_field
from apps.console.webhooks.wording import EVENTS
from apps.core import wire
from apps.core.errors import Invalid
from apps.webhooks import egress
from apps.webhooks.models import Delivery
from apps.webhooks.selectors import EndpointId
from apps.webhooks.services import DEFAULT_OVERLAP_HOURS


class ProposalForm(Form):
    base_version = forms.IntegerField(widget=forms.HiddenInput)
    reason = reason_field(_("The approver reads this."))


class EndpointForm(ProposalForm):
    endpoint_id = forms.CharField(
        label=_("Name"), max_length=64, help_text=_("Such as siem or on-call. It cannot be changed later.")
    )
    url = forms.CharField(
        label=_("URL"),
        max_length=2000,
        widget=forms.URLInput({"placeholder": "https://"}),
        help_text=_(
            "Redirects are not followed. A private address works only if the operator has listed it."
        ),
    )
    event_types = forms.MultipleChoiceField(
        label=_("Events"), choices=EVENTS, widget=forms.CheckboxSelectMultiple
    )
    enabled = forms.BooleanField(label=_("Turned on"), required=False, initial=True)
    field_order = ["endpoint_id", "url", "event_types", "enabled"]

    def __init__(self, *args: Any, taken: set[str], **options: Any) -> None:
        super().__init__(*args, **options)
        self.taken = taken
        self.fields["endpoint_id"].disabled = "endpoint_id" in self.initial

    def clean_endpoint_id(self) -> str:
        name = self.cleaned_data["endpoint_id"]
        try:
            wire.convert(name, EndpointId)
        except Invalid:
            raise forms.ValidationError(
                _("Start with a letter or a digit, and use only those, dots, hyphens and underscores.")
            ) from None
        if name in self.taken:
            raise forms.ValidationError(_("Another endpoint has this name."))
        return name

    def clean_url(self) -> str:
        try:
            return egress.parse_target(self.cleaned_data["url"]).url
        except egress.NotSent:
            raise forms.ValidationError(
                _("Give a URL that starts with https:// and has no user name or password.")
            ) from None


class SecretForm(Form):
    replacing = forms.IntegerField(widget=forms.HiddenInput)
    overlap_hours = forms.TypedChoiceField(
        label=_("After a rotation, the old secret also signs for"),
        choices=[
            (DEFAULT_OVERLAP_HOURS, _("24 hours")),
            (168, _("7 days")),
            (1, _("1 hour")),
            (0, _("No time: it has leaked")),
        ],
        coerce=int,
    )


class LogFilterForm(Form):
    status = forms.ChoiceField(choices=Delivery.Status.choices, required=False)

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.console.forms import Form, reason_field
from apps.console.webhooks.wording import EVENTS
from apps.core import wire
from apps.core.errors import Invalid
from apps.spaces.documents import ALERT_EVENTS
from apps.webhooks import egress, slack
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

    def entry(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.field_order}

    def clean_url(self) -> str:
        if self.cleaned_data["url"].startswith("https://hooks.slack.com/services/"):
            raise forms.ValidationError(_("This Slack URL is a secret. Use “Add Slack channel” instead."))
        try:
            return egress.parse_target(self.cleaned_data["url"]).url
        except egress.NotSent:
            raise forms.ValidationError(
                _("Give a URL that starts with https:// and has no user name or password.")
            ) from None


def _slack_url_field() -> forms.CharField:
    def validate(url: str) -> None:
        if not slack.address_of(url):
            raise forms.ValidationError(
                _(
                    "Paste the whole URL of an incoming webhook. It starts with https://hooks.slack.com/services/."
                )
            )

    return forms.CharField(
        label=_("Slack's webhook URL"),
        max_length=2000,
        validators=[validate],
        widget=forms.URLInput({"placeholder": "https://hooks.slack.com/services/…", "autocomplete": "off"}),
        help_text=_(
            "From “Incoming Webhooks” in your Slack app. It is stored encrypted, and never shown again."
        ),
    )


class SlackEndpointForm(EndpointForm):
    """It asks for the URL only when the channel is added. After that, `SlackUrlForm` replaces it."""

    url = None  # type: ignore[assignment]
    event_types = None  # type: ignore[assignment]
    secret = _slack_url_field()
    field_order = ["endpoint_id", "secret", "enabled"]

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if "url" in self.initial:
            del self.fields["secret"]

    def entry(self) -> dict[str, Any]:
        return {
            "endpoint_id": self.cleaned_data["endpoint_id"],
            "url": self.initial.get("url") or slack.address_of(self.cleaned_data["secret"]),
            "event_types": self.initial.get("event_types", ALERT_EVENTS),
            "enabled": self.cleaned_data["enabled"],
            "format": "slack",
        }


class SlackUrlForm(Form):
    replacing = forms.IntegerField(widget=forms.HiddenInput)
    value = _slack_url_field()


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

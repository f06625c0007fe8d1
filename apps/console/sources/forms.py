from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.access.gate import Person
from apps.console.forms import Form, LinesField
from apps.console.posting.edits import EditForm
from apps.console.sources.wording import AUDIENCE_NAMES, SCOPE_USES
from apps.spaces.models import Source
from apps.spaces.services.keys import DEFAULT_GRACE
from apps.spaces.vocabulary import DEFAULT_SCOPES, VERIFICATIONS, may_hold

HOUR = 60 * 60
DAY = 24 * HOUR


class SourceForm(EditForm):
    name = forms.CharField(label=_("Name"), max_length=256, help_text=_("Such as “WhatsApp agent”."))
    audience = forms.ChoiceField(
        label=_("Audience"),
        choices=list(AUDIENCE_NAMES.items()),
        help_text=_("Sets the scopes that a new key starts with. Keys already issued keep theirs."),
    )
    vendor = forms.CharField(
        label=_("Vendor"),
        max_length=256,
        required=False,
        empty_value=None,
        help_text=_("Optional. Who runs the agent. Recall can let the sources of one vendor share history."),
    )
    channel = forms.CharField(
        label=_("Channel"),
        max_length=256,
        required=False,
        empty_value=None,
        help_text=_("Optional. Such as whatsapp or voice."),
    )
    verification_ceiling = forms.ChoiceField(
        label=_("Verification ceiling"),
        choices=[(level, level) for level in VERIFICATIONS],
        initial="V2",
        help_text=_("The highest level at which it may say that it verified a customer."),
    )
    trusted_action_ops = LinesField(
        label=_("Trusted operations"),
        required=False,
        help_text=_("One a line. Other actions are refused. Leave it empty to allow any."),
    )
    purposes = LinesField(
        label=_("Purposes"),
        required=False,
        help_text=_("One a line. The rules under Recall say what each purpose may read back."),
    )
    confirms_before_acting = forms.BooleanField(label=_("Confirms before acting"), required=False)
    navigation_enabled = forms.BooleanField(label=_("May navigate history"), required=False, initial=True)
    critical = forms.BooleanField(label=_("Critical: never in a control group"), required=False)


class KeyForm(Form):
    label = forms.CharField(
        label=_("Label"), max_length=256, required=False, help_text=_("Optional. Where the key will live.")
    )
    scopes = forms.MultipleChoiceField(label=_("Scopes"), widget=forms.CheckboxSelectMultiple)
    days = forms.TypedChoiceField(
        label=_("Expires"),
        coerce=int,
        required=False,
        empty_value=None,
        choices=[("", _("Never")), (30, _("In 30 days")), (90, _("In 90 days")), (365, _("In a year"))],
    )

    def __init__(self, *args: Any, source: Source, person: Person) -> None:
        defaults = DEFAULT_SCOPES.get(source.audience, ())
        super().__init__(*args)
        self.initial = {"scopes": defaults}
        offered = dict.fromkeys([*SCOPE_USES, *defaults])
        unused_here = _("only a memory engine uses it")
        self.fields["scopes"].choices = [  # type: ignore[attr-defined]
            (scope, f"{scope}: {SCOPE_USES.get(scope, unused_here)}")
            for scope in offered
            if may_hold(source.audience, scope) and person.may_hand_out([scope], source.space)
        ]


class RotationForm(Form):
    grace_seconds = forms.TypedChoiceField(
        label=_("The old key stops working"),
        coerce=int,
        initial=int(DEFAULT_GRACE.total_seconds()),
        choices=[
            (0, _("At once")),
            (HOUR, _("In an hour")),
            (DAY, _("In 24 hours")),
            (7 * DAY, _("In 7 days")),
        ],
    )


class DryRunForm(Form):
    record = forms.CharField(
        label=_("Turn record"),
        max_length=500_000,
        help_text=_("JSON: one record, or a whole body of POST /v1/turns. Up to 500,000 characters."),
        widget=forms.Textarea({"rows": 18, "class": "record", "spellcheck": "false"}),
    )

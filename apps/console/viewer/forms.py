from functools import cache
from typing import Any

from django import forms
from django.core.validators import RegexValidator
from django.utils.safestring import SafeString
from django.utils.translation import get_language
from django.utils.translation import gettext_lazy as _

from apps.console.forms import Form, reason_field

MOST_PROMOTED = 500


class TurnIdsField(forms.Field):
    widget = forms.MultipleHiddenInput
    _check_one = RegexValidator(r"\A[A-Za-z0-9._-]{1,64}\Z", _("That is not a turn id."))

    def clean(self, value: Any) -> list[str]:
        if len(value or ()) > MOST_PROMOTED:
            raise forms.ValidationError(_("Choose at most %(most)s turns.") % {"most": MOST_PROMOTED})
        for turn_id in value or ():
            self._check_one(turn_id)
        return list(value or ())


class FindForm(Form):
    text = forms.CharField(required=False)
    list = forms.ChoiceField(required=False, choices=[(name, name) for name in ("turns", "conversations")])


class KeepForm(Form):
    turn = TurnIdsField(required=False)
    conversation = forms.UUIDField(required=False, widget=forms.HiddenInput)
    next = forms.CharField(required=False, widget=forms.HiddenInput)
    purpose = forms.ChoiceField(
        label=_("Purpose"),
        choices=[
            ("review", _("Review")),
            ("bug_report", _("Bug report")),
            ("complaint", _("Complaint")),
            ("other", _("Other")),
        ],
    )
    reason = reason_field(_("Optional. It is kept with the receipt."), required=False)
    later_turns = forms.BooleanField(label=_("Keep its later turns too"), required=False)

    def clean(self) -> None:
        if not (self.errors or self.cleaned_data["turn"] or self.cleaned_data["conversation"]):
            raise forms.ValidationError(_("Choose at least one turn."))


def keep_fields(*, later_turns: bool = False) -> SafeString:
    """The empty form of the dialog, which is the same on every page."""
    return _keep_fields(later_turns, get_language())


@cache
def _keep_fields(later_turns: bool, _language: str | None) -> SafeString:
    form, names = KeepForm(), ["purpose", "reason", *["later_turns"] * later_turns]
    return SafeString("".join(form[name].as_field_group() for name in names))

from collections.abc import Iterable
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.console.forms import Form, reason_field
from apps.reviews.entries import Choice, Entry

CHOICES = [("keep", _("Keep")), ("remove", _("Remove"))]


class AsOfForm(Form):
    as_of = forms.DateField(
        label=_("As of the end of this day, in UTC"),
        required=False,
        widget=forms.DateInput({"type": "date"}, format="%Y-%m-%d"),
    )


class DecisionsForm(Form):
    """A choice for each entry on the page. Beside each, the page sends back the choice that it showed."""

    def __init__(self, *args: Any, entries: Iterable[Entry], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for entry in entries:
            initial = entry.decision and entry.decision.choice
            self.fields[entry.id] = forms.ChoiceField(choices=CHOICES, required=False, initial=initial)

    def seen(self) -> dict[str, str]:
        return {name: self.data.get(f"seen-{name}", "") for name in self.fields}

    def changes(self) -> dict[str, Choice]:
        rest = "keep" if "keep_rest" in self.data else ""
        chosen: dict[str, Any] = {name: self.cleaned_data[name] or rest for name in self.fields}
        seen = self.seen()
        return {name: choice for name, choice in chosen.items() if choice and choice != seen[name]}


class SignOffForm(Form):
    digest = forms.CharField(widget=forms.HiddenInput)
    reason = reason_field(_("What this review was for, such as the audit period. It goes into the evidence."))

    def __init__(self, *args: Any, digest: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["digest"].initial = digest

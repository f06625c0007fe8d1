from datetime import date, datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.models import User
from apps.audit.selectors import ReceiptFilter
from apps.audit.words import ACTIONS
from apps.console.forms import Form
from apps.privacy.history import History


def _day_field(label: Any) -> forms.DateField:
    bounds = [MinValueValidator(date(1970, 1, 2)), MaxValueValidator(date(8999, 1, 1))]
    return forms.DateField(
        label=label, required=False, validators=bounds, widget=forms.DateInput({"type": "date"})
    )


class ReceiptFilterForm(Form):
    actor = forms.CharField(
        label=_("Who"),
        required=False,
        max_length=320,
        widget=forms.TextInput({"placeholder": _("E-mail or key id")}),
    )
    action = forms.CharField(label=_("What"), required=False, max_length=64, widget=forms.Select)
    target = forms.CharField(
        label=_("About"),
        required=False,
        max_length=512,
        widget=forms.TextInput({"placeholder": _("Any id, phone or e-mail"), "autocomplete": "off"}),
    )
    since = _day_field(_("From"))
    until = _day_field(_("To"))

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        choices: list[Any] = [
            ("", _("Anything")),
            *((topic, list(words.items())) for topic, words in ACTIONS.items()),
        ]
        chosen = self.data.get("action")
        if chosen and not any(chosen in words for words in ACTIONS.values()):
            choices.append((chosen, chosen))
        self.fields["action"].widget.choices = choices

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("This is before the first day."))

    def query(self, target: str) -> str:
        """The filter as a query string, with `target` in place of whatever was typed there."""
        members = self.cleaned_data | {"target": target}
        return "?" + urlencode({name: value for name, value in members.items() if value})

    def wanted(self, history: History | None) -> ReceiptFilter:
        """Days are in the reader's time zone, and include the last."""
        typed = self.cleaned_data
        person = User.objects.filter(email__iexact=typed["actor"]).first() if "@" in typed["actor"] else None
        return ReceiptFilter(
            actor_id=str(person.id) if person else typed["actor"],
            action=typed["action"],
            target="" if history else typed["target"],
            among=history.seqs if history else None,
            since=typed["since"] and _midnight(typed["since"]),
            until=typed["until"] and _midnight(typed["until"] + timedelta(days=1)),
        )


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_current_timezone())

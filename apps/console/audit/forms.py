from datetime import date, datetime, time, timedelta
from typing import Any
from uuid import UUID

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.models import User
from apps.audit.selectors import ReceiptFilter
from apps.audit.words import ACTIONS
from apps.console.forms import Form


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
        label=_("Target"),
        required=False,
        max_length=128,
        widget=forms.TextInput({"placeholder": "turn:…, key:…"}),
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

    def wanted(self) -> ReceiptFilter:
        """Days are the reader's own, and include the last."""
        typed = self.cleaned_data
        person = User.objects.filter(email__iexact=typed["actor"]).first() if "@" in typed["actor"] else None
        conversation = _conversation_in(typed["target"])
        return ReceiptFilter(
            actor_id=str(person.id) if person else typed["actor"],
            action=typed["action"],
            target="" if conversation else typed["target"],
            conversation_keys=[conversation] if conversation else [],
            since=typed["since"] and _midnight(typed["since"]),
            until=typed["until"] and _midnight(typed["until"] + timedelta(days=1)),
        )


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_current_timezone())


def _conversation_in(target: str) -> UUID | None:
    """A conversation is also the subject of every receipt about one of its turns."""
    kind, _colon, key = target.partition(":")
    try:
        return UUID(key) if kind == "conversation" else None
    except ValueError:
        return None

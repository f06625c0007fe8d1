from functools import cache
from importlib.resources import files
from typing import Annotated, Any
from uuid import UUID

import msgspec
import phonenumbers
from django import forms
from django.utils.translation import gettext_lazy as _
from msgspec import Meta

from apps.complaints import id_lists, list_files
from apps.complaints.id_lists import MAX_ID_LENGTH, MAX_ROWS, IdList, Listed
from apps.complaints.models import Referral
from apps.complaints.promotions import Grounds
from apps.console.forms import Form, reason_field
from apps.console.posting.edits import EditForm
from apps.core import wire
from apps.core.errors import Invalid
from apps.turns.models import Promotion
from apps.turns.storage.keeping import MAX_TICKET

# A browser would otherwise offer one customer's details while the next is looked up.
FORGETFUL = {"autocomplete": "off", "spellcheck": "false"}


def ticket_field(help_text: Any = "") -> forms.CharField:
    return forms.CharField(
        label=_("Ticket"),
        max_length=MAX_TICKET,
        required=False,
        help_text=help_text,
        widget=forms.TextInput(FORGETFUL),
    )


class LookUpForm(Form):
    query = forms.CharField(
        label=_("Phone, e-mail, or the id of a customer, conversation, task or turn"),
        max_length=MAX_ID_LENGTH,
        widget=forms.TextInput(FORGETFUL | {"autofocus": True}),
    )


class GroundsForm(Form):
    reason = forms.ChoiceField(label=_("Reason"), choices=Promotion.Reason)
    ticket = ticket_field(_("Your help desk's reference, to find this again."))
    note = forms.CharField(
        label=_("Note"), max_length=1000, required=False, widget=forms.Textarea({"rows": 2})
    )
    keep_later_turns = forms.BooleanField(label=_("Keep later turns of the conversation too"), required=False)

    @property
    def grounds(self) -> Grounds:
        return Grounds(**{name: self.cleaned_data[name] for name in GroundsForm.base_fields})


class ChosenField(forms.Field):
    """The keys of the conversations that were ticked."""

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[UUID]:
        return list(dict.fromkeys(forms.UUIDField().clean(key) for key in value or ()))


class KeepForm(GroundsForm):
    conversation = ChosenField(error_messages={"required": _("Tick at least one conversation.")})


class ListForm(Form):
    ids = forms.CharField(
        label=_("Paste the list"),
        required=False,
        strip=False,
        help_text=_("One id, phone or e-mail a line, or cells copied from a spreadsheet."),
        widget=forms.Textarea(FORGETFUL | {"rows": 7}),
    )
    file = forms.FileField(
        label=_("Or upload your help desk's export"),
        required=False,
        help_text=_("CSV, text or .xlsx, up to 2 MB and 500 ids."),
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx"}),
    )
    column = forms.CharField(
        label=_("Heading of the column of ids"),
        max_length=100,
        required=False,
        help_text=_("Only needed when it is not a usual one, such as Conversation ID, Phone or E-mail."),
    )

    def read(self) -> IdList:
        text, file, column = (self.cleaned_data[name] for name in ("ids", "file", "column"))
        if bool(text.strip()) == bool(file):
            raise Invalid("", _("Paste a list or upload a file, one of the two."))
        if file:
            return id_lists.read_file(file.read(list_files.MAX_BYTES + 1), column)
        return id_lists.read_text(text, column)


class Preview(msgspec.Struct):
    """What the preview of a list showed. It travels in the form, since ids are never stored in clear."""

    entries: Annotated[list[Listed], Meta(max_length=MAX_ROWS)]
    shown: set[UUID]


class KeepListForm(GroundsForm):
    preview = forms.CharField(widget=forms.HiddenInput)

    def clean_preview(self) -> Preview:
        return wire.decode(self.cleaned_data["preview"].encode(), Preview, "preview")


class TicketSearchForm(Form):
    ticket = ticket_field()


class ReferralForm(Form):
    kind = forms.ChoiceField(label=_("Ask for"), choices=Referral.Kind, widget=forms.RadioSelect)
    reason = reason_field()
    ticket = ticket_field()

    def __init__(self, *args: Any, offers_reading: bool, **options: Any) -> None:
        super().__init__(*args, **options)
        self.auto_id = "referral_%s"
        offered = [one for one in Referral.Kind.choices if offers_reading or one[0] != Referral.Kind.READING]
        self.fields["kind"].choices = offered  # type: ignore[attr-defined]


@cache
def _countries() -> list[tuple[str, Any]]:
    table = files("tzdata").joinpath("zoneinfo/iso3166.tab").read_text("utf-8")
    names = dict(line.split("\t") for line in table.splitlines() if not line.startswith("#"))
    choices = [
        (region, f"{names.get(region, region)} (+{phonenumbers.country_code_for_region(region)})")
        for region in phonenumbers.SUPPORTED_REGIONS
    ]
    return [("", _("None: always ask for the country code")), *sorted(choices, key=lambda choice: choice[1])]


class PhoneRegionForm(EditForm):
    phone_region = forms.ChoiceField(
        label=_("Country"),
        choices=_countries,
        required=False,
        help_text=_("A number typed with no country code is read as this country's, here and in erasures."),
    )

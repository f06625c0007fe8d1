from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from apps.console import number_fields
from apps.console.forms import Form, reason_field
from apps.console.overview.timeline import DEFAULT_PERIOD, PERIODS
from apps.console.posting.edits import EditForm
from apps.measurement.zones import zone_names
from apps.spaces.models import Source

GROUPINGS = {"source": _("Source"), "agent": _("Agent"), "vendor": _("Vendor"), "channel": _("Channel")}


class FilterForm(forms.Form):
    period = forms.ChoiceField(label=_("Period"), required=False, choices=PERIODS)
    source = forms.ChoiceField(label=GROUPINGS["source"], required=False)
    agent = forms.ChoiceField(label=GROUPINGS["agent"], required=False)
    vendor = forms.ChoiceField(label=GROUPINGS["vendor"], required=False)
    channel = forms.ChoiceField(label=GROUPINGS["channel"], required=False)
    by = forms.ChoiceField(choices=GROUPINGS, required=False, widget=forms.HiddenInput)

    def __init__(self, query: Any, sources: Sequence[Source], agents: Sequence[str]) -> None:
        super().__init__({"period": DEFAULT_PERIOD} | query.dict())
        choices = {
            "source": {str(source.id): source.name for source in sources},
            "agent": {agent: agent for agent in agents},
            "vendor": {source.vendor: source.vendor for source in sources if source.vendor},
            "channel": {source.channel: source.channel for source in sources if source.channel},
        }
        for name, options in choices.items():
            field: Any = self.fields[name]
            field.choices = [
                ("", _("All")),
                *sorted(options.items(), key=lambda option: option[1].casefold()),
            ]


class TimeZoneForm(EditForm):
    time_zone = forms.ChoiceField(
        label=_("Time zone"),
        choices=lambda: [(name, name.replace("_", " ")) for name in zone_names()],
        help_text=_(
            "The last week is counted again. Earlier days keep the hours that they were counted with."
        ),
    )


def _dollars(label: Any, *, required: bool = False, help_text: Any = "") -> forms.FloatField:
    return number_fields.FloatField(
        label=label, min_value=0, max_value=1_000_000, required=required, help_text=help_text
    )


class MeasurementForm(Form):
    memory_off_cost_per_turn_usd = _dollars(
        _("Cost of a turn without memory, in US dollars"),
        help_text=_(
            "Your own figure, which each agent's cost is compared with. Leave it empty for no baseline."
        ),
    )
    reason = reason_field(_("The approver reads this."))
    base_version = forms.IntegerField(widget=forms.HiddenInput)


class PriceForm(forms.Form):
    """A row with no prices is left out, which is also how a price is removed."""

    model = forms.CharField(label=_("Model"), max_length=256, required=False)
    input = _dollars(_("Input"))
    cached = _dollars(_("Cached input"))
    cache_write = _dollars(_("Cache writes"))
    output = _dollars(_("Output"))

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for field in self.fields.values():
            field.widget.attrs["aria-label"] = field.label

    @property
    def price(self) -> dict[str, float]:
        typed = {name: self.cleaned_data.get(name) for name in ("input", "cached", "cache_write", "output")}
        return {name: amount for name, amount in typed.items() if amount is not None}

    def clean(self) -> None:
        for name in ("model", "input", "output"):
            if self.price and name not in self.errors and self.cleaned_data.get(name) in (None, ""):
                self.add_error(name, _("Needed for a price."))


class BasePriceFormSet(forms.BaseFormSet):
    def prices(self) -> dict[str, dict[str, float]]:
        return {form.cleaned_data["model"]: form.price for form in self if form.price}

    def clean(self) -> None:
        if not any(self.errors) and len(self.prices()) < sum(bool(form.price) for form in self):
            raise forms.ValidationError(_("A model is listed twice."))


PriceFormSet: Any = forms.formset_factory(PriceForm, BasePriceFormSet, extra=3)

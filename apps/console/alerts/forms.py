"""The form for one rule. It has only the fields that the rule's kind uses."""

import re
from decimal import Decimal
from typing import Any

from django import forms
from django.conf import settings
from django.utils.translation import gettext_lazy as _

from apps.alerts import wording
from apps.console import number_fields
from apps.console.approvals.forms import ProposalForm
from apps.console.forms import LinesField
from apps.core import wire
from apps.core.errors import Invalid
from apps.spaces.documents import ALERT_EVENTS, AlertRule, Email, as_json
from apps.spaces.models import Space
from apps.turns.storage.totals import LATENCY_BOUNDS
from apps.webhooks.selectors import endpoints_of

WINDOWS = (5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)
MEANINGS = {
    "errors": _("Too many turns have an error."),
    "new_problem": _("A tool or a model fails in a way that it has not before."),
    "slow_turns": _("Too many turns take longer than some time. With 5%, this is the 95th percentile."),
    "latency": _("Turns take too long on average."),
    "cost": _("Turns cost more than an amount."),
    "bad_scores": _("Too many scores are bad, such as thumbs-downs."),
    "refusals": _("The console refuses what a source sends, so it is not recorded."),
    "silence": _("A source that was sending turns has stopped."),
}
_THRESHOLDS = {
    "errors": _("Turns with an error: more than, in percent"),
    "slow_turns": _("Slow turns: more than, in percent"),
    "latency": _("Mean latency: more than, in seconds"),
    "cost": _("Cost: more than, in US dollars"),
    "bad_scores": _("Bad scores: more than, in percent"),
    "refusals": _("Refusals: more than"),
}
_LEAST = {
    "bad_scores": (_("Least number of scores"), _("With fewer in the window, it does not start.")),
    "new_problem": (_("Least number of turns"), _("The problem must hit this many in its first day.")),
    "silence": (
        _("Least number of turns"),
        _("The source must have sent this many in the day before the window."),
    ),
}


class AddressesField(LinesField):
    """Takes addresses as people paste them: on lines, or between commas or semicolons."""

    def clean(self, value: Any) -> list[str]:
        addresses = [one.strip() for one in re.split("[,;]", ",".join(super().clean(value))) if one.strip()]
        for address in addresses:
            try:
                wire.convert(address, Email)
            except Invalid:
                message = _("“%(address)s” is not an e-mail address.")
                raise forms.ValidationError(message, params={"address": address[:80]}) from None
        return addresses


class RuleForm(ProposalForm):
    name = forms.CharField(label=_("Name"), max_length=256, required=False)
    slower_than_ms = forms.TypedChoiceField(
        label=_("A slow turn takes more than"),
        coerce=int,
        choices=lambda: [(bound, wording.seconds(bound)) for bound in LATENCY_BOUNDS],
    )
    threshold = number_fields.DecimalField(min_value=0, max_value=1_000_000_000)
    window_minutes = forms.TypedChoiceField(label=_("Window"), coerce=int)
    min_turns = number_fields.IntegerField(
        label=_("Least number of turns"),
        help_text=_("With fewer in the window, it does not start."),
        min_value=1,
        max_value=1_000_000_000,
    )
    sources = forms.ChoiceField(label=_("Sources"))
    agent = forms.CharField(
        label=_("Agent"), help_text=_("Its exact name, or empty for all."), max_length=256, required=False
    )
    score = forms.CharField(
        label=_("Name of the scores"),
        help_text=_("Such as feedback, or empty for all but review."),
        max_length=256,
        required=False,
    )
    emails = AddressesField(
        label=_("E-mail addresses"),
        help_text=_("One a line. A new address needs security's approval."),
        required=False,
    )
    endpoints = forms.MultipleChoiceField(
        label=_("Webhooks and Slack channels"), widget=forms.CheckboxSelectMultiple, required=False
    )
    enabled = forms.BooleanField(label=_("Turned on"), required=False)

    def __init__(self, data: Any, _files: Any, *, space: Space, rule: AlertRule) -> None:
        self._start, unused = rule, rule.unused_members()
        # People think of latency in seconds, and the document has milliseconds.
        self._unit = 1000 if rule.kind == "latency" else 1
        self._endpoints = [
            name for name, one in endpoints_of(space).items() if any(map(one.takes, ALERT_EVENTS))
        ]
        initial = as_json(rule) | {
            "base_version": space.version_of("alerts"),
            "sources": str(rule.source_id or ("each" if rule.per_source else "all")),
            "endpoints": [name for name in self._endpoints if name not in rule.skip_endpoints],
        }
        if rule.threshold is not None:
            initial["threshold"] = (Decimal(str(rule.threshold)) / self._unit).normalize()
        super().__init__(data, initial=initial)

        fields: dict[str, Any] = self.fields
        fields["name"].widget.attrs["placeholder"] = wording.KIND_NAMES[rule.kind]
        fields["threshold"].label = _THRESHOLDS.get(rule.kind)
        fields["window_minutes"].choices = [
            (one, wording.span(one)) for one in sorted({*WINDOWS, rule.window_minutes})
        ]
        fields["endpoints"].choices = [(name, name) for name in self._endpoints]
        fields["sources"].choices = [
            ("each", _("Each source")),
            *([] if "per_source" in unused else [("all", _("All sources together"))]),
            *(
                (str(source.id), source.name)
                for source in space.sources.order_by("name").defer("revocation_reason")
                if not source.revoked_at or source.id == rule.source_id
            ),
        ]
        if rule.kind in _LEAST:
            fields["min_turns"].label, fields["min_turns"].help_text = _LEAST[rule.kind]
        if not settings.EMAIL_HOST:
            fields["emails"].help_text = _("No e-mail is sent until the operator sets a mail server.")
        for name in unused | (set() if self._endpoints else {"endpoints"}):
            fields.pop(name, None)

    def condition_fields(self) -> list[forms.BoundField]:
        others = ("emails", "endpoints", "enabled", "reason", "base_version")
        return [field for field in self if field.name not in others]

    def rule(self) -> AlertRule | None:
        """Returns the edited rule, or None if a setting is invalid. The reason need not be filled in yet."""
        if not self.is_bound or self.problems():
            return None
        typed, members = self.cleaned_data, as_json(self._start)
        members |= {name: typed[name] for name in members if name in typed}
        members["per_source"] = typed["sources"] != "all"
        members["source_id"] = None if typed["sources"] in ("each", "all") else typed["sources"]
        if "threshold" in typed:
            members["threshold"] = float(typed["threshold"] * self._unit)
        # An endpoint that is not on the form, because it is turned off, keeps its setting.
        skipped = {*self._start.skip_endpoints, *self._endpoints} - set(typed.get("endpoints", ()))
        members["skip_endpoints"] = sorted(skipped)
        with self.showing_refusals():
            rule = wire.convert(members, AlertRule)
            rule.check()
            return rule
        return None

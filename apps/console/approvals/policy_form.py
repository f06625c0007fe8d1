"""The form for the `policy` document."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from apps.approvals.changes import KIND_NAMES, LEVEL_NAMES, ORIGIN_NAMES
from apps.console.approvals.forms import DocumentForm, days_field
from apps.console.forms import Form
from apps.spaces import documents
from apps.spaces.models import Space


class RuleForm(Form):
    purpose = forms.CharField(
        label=_("Purpose"), max_length=256, required=False, widget=forms.TextInput({"list": "purposes"})
    )
    origin = forms.ChoiceField(label=_("Recorded by"), choices=ORIGIN_NAMES, initial="source")
    min_verification = forms.ChoiceField(label=_("Verification needed"), choices=LEVEL_NAMES, initial="V1")
    kinds = forms.MultipleChoiceField(
        label=_("May read"), choices=KIND_NAMES, required=False, widget=forms.CheckboxSelectMultiple
    )

    def clean(self) -> None:
        purpose, kinds = self.cleaned_data.get("purpose"), self.cleaned_data.get("kinds")
        if kinds and purpose == "":
            self.add_error("purpose", _("Name the purpose."))
        if purpose and kinds == []:
            self.add_error("kinds", _("Tick what it may read, or remove the rule."))


Rules = forms.formset_factory(
    RuleForm, extra=0, can_delete=True, max_num=documents.MOST_RULES, absolute_max=documents.MOST_RULES
)


class PolicyForm(DocumentForm):
    document_type = "policy"

    history_days = days_field(
        documents.Policy,
        "history_days",
        _("Days of history"),
        _("How far back agents can read. 1 to 90. Past 7, every message and event is also stored that long."),
    )

    def __init__(
        self, data: QueryDict | None, space: Space, document: documents.Policy, **initial: Any
    ) -> None:
        super().__init__(data, space, document, **initial)
        rows = [rule | {"origin": rule["from"]} for rule in self.start["rules"]]
        self.rules = Rules(data, initial=rows if data is None else None, prefix="rules")

    def clean(self) -> None:
        if self.rules.is_valid():
            return
        for error in self.rules.non_form_errors():
            self.add_error(None, error)
        for row in self._kept_rows():
            for errors in row.errors.values():
                for error in errors:
                    self.add_error(None, _("Rules: %(error)s") % {"error": error})

    def members(self) -> dict[str, Any]:
        typed = [row.cleaned_data for row in self._kept_rows() if row.cleaned_data.get("purpose")]
        rules = [
            {"from": row["origin"]} | {name: row[name] for name in ("purpose", "kinds", "min_verification")}
            for row in typed
        ]
        return super().members() | {"rules": rules}

    def _kept_rows(self) -> list[RuleForm]:
        return [row for row in self.rules if not row["DELETE"].value()]

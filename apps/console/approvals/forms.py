"""Forms that edit a document. Each starts from one version of it, and gives back the whole document."""

from decimal import Decimal
from typing import Any, ClassVar

import msgspec
from django import forms
from django.http import QueryDict
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from apps.approvals.changes import FEATURE_NAMES, MODE_NAMES
from apps.console import number_fields
from apps.console.forms import Form, reason_field
from apps.core import wire
from apps.core.errors import Invalid
from apps.spaces import documents
from apps.spaces.models import Source, Space

# A choice beside the content modes: `stored`, with `prompts` on.
_WITH_PROMPTS = "prompts"


class ProposalForm(Form):
    base_version = forms.IntegerField(widget=forms.HiddenInput, min_value=0)
    reason = reason_field(_("The approver reads this."))

    def problems(self) -> list[tuple[Any, str]]:
        """Each error in the settings, with its field's label."""
        return [
            (self.fields[name].label if name in self.fields else "", str(error))
            for name, errors in self.errors.items()
            if name != "reason"
            for error in errors
        ]


class RejectionForm(Form):
    reason = reason_field()
    reason.label = _("Reason for rejecting")


class CommentForm(Form):
    text = forms.CharField(
        label=_("Comment"), min_length=3, max_length=1000, widget=forms.Textarea({"rows": 2})
    )


class DocumentForm(ProposalForm):
    document_type: ClassVar[str]

    def __init__(self, data: QueryDict | None, space: Space, document: Any, **initial: Any) -> None:
        self.start = documents.as_json(document)
        initial = self.start | {"base_version": space.version_of(self.document_type)} | initial
        super().__init__(data, initial=initial)

    def typed(self) -> dict[str, Any] | None:
        """Returns the edited document, or None if a setting is invalid. The reason need not be filled in yet."""
        return None if self.errors.keys() - {"reason"} else self.start | self.members()

    def members(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name in self.start}


class FeaturesForm(DocumentForm):
    document_type = "features"

    enabled = forms.MultipleChoiceField(label=_("Turned on"), choices=FEATURE_NAMES, required=False)


class NormalizerForm(Form):
    tool = forms.CharField(label=_("Tool"), max_length=256, required=False)
    paths = forms.CharField(
        label=_("Arguments to drop"),
        required=False,
        widget=forms.Textarea({"rows": 1, "placeholder": "/request_id", "spellcheck": "false"}),
    )

    def clean_paths(self) -> list[str]:
        paths = [line.strip() for line in self.cleaned_data["paths"].splitlines() if line.strip()]
        for path in paths:
            try:
                wire.convert(path, documents.JsonPointer)
            except Invalid:
                message = _("“%(path)s” is not a JSON Pointer. Write one a line, such as /request_id.")
                raise forms.ValidationError(message, params={"path": path[:80]}) from None
        return paths

    def clean(self) -> None:
        if self.cleaned_data.get("paths") and self.cleaned_data.get("tool") == "":
            self.add_error("tool", _("Name the tool."))


Normalizers = forms.formset_factory(NormalizerForm, max_num=200, absolute_max=200)


def days_field(
    document: type[documents.Document], member: str, label: Any, help_text: Any
) -> forms.IntegerField:
    fields = msgspec.inspect.type_info(document).fields  # type: ignore[attr-defined]
    kind = next(field.type for field in fields if field.name == member)
    may_be_empty = isinstance(kind, msgspec.inspect.UnionType)
    bounds = kind.types[0] if may_be_empty else kind
    return number_fields.IntegerField(
        label=label, help_text=help_text, min_value=bounds.ge, max_value=bounds.le, required=not may_be_empty
    )


class RecordingForm(DocumentForm):
    document_type = "recording"

    content_mode = forms.ChoiceField(label=_("Default mode"), choices=MODE_NAMES)
    required_pins = forms.MultipleChoiceField(
        label=_("Required pins"), choices=[(pin, pin) for pin in documents.PINS], required=False
    )
    kept_days = days_field(
        documents.Recording,
        "kept_days",
        _("Days that kept turns stay"),
        _("Flagged, sampled and promoted turns. 7 to 90."),
    )
    complaint_days = days_field(
        documents.Recording,
        "complaint_days",
        _("Days that complaints stay"),
        _("What is promoted as a complaint. Up to 1,825, or empty for as long as kept turns."),
    )
    scenario_days = days_field(
        documents.Recording,
        "scenario_days",
        _("Days that scenario turns stay"),
        _("Counted from the last run. 7 to 365."),
    )
    sample_rate = number_fields.DecimalField(
        label=_("Conversations sampled, in percent"),
        help_text=_("Whole conversations, kept with no flag. 0 to 100."),
        min_value=0,
        max_value=100,
    )
    pii_model = forms.BooleanField(
        label=_("Second pass for personal data"),
        help_text=_(
            "Also masks names, e-mail addresses and phone and tax numbers in tool arguments, with a local model."
        ),
        required=False,
    )

    def __init__(
        self, data: QueryDict | None, space: Space, document: documents.Recording, **initial: Any
    ) -> None:
        percent = (Decimal(str(document.sample_rate)) * 100).normalize()
        super().__init__(data, space, document, sample_rate=percent, **initial)
        self.sources = list(space.sources.filter(revoked_at=None).order_by("name"))
        choices = [("", _("Follow the default"))]
        choices += [(mode, capfirst(MODE_NAMES[mode])) for mode in documents.CONTENT_MODES]
        choices.append((_WITH_PROMPTS, _("Full values and prompts")))
        for source in self.sources:
            chosen = _WITH_PROMPTS if document.keeps_prompts(source.id) else document.own_mode(source.id)
            self.fields[_field_of(source)] = forms.ChoiceField(
                label=source.name, choices=choices, required=False, initial=chosen
            )
        rows = [{"tool": tool, "paths": "\n".join(paths)} for tool, paths in document.normalizers.items()]
        self.normalizers = Normalizers(data, initial=rows if data is None else None, prefix="normalizers")

    def source_fields(self) -> list[tuple[Source, forms.BoundField]]:
        return [(source, self[_field_of(source)]) for source in self.sources]

    def clean(self) -> None:
        complaint_days = self.cleaned_data.get("complaint_days")
        if complaint_days and complaint_days < self.cleaned_data.get("kept_days", 0):
            self.add_error(
                "complaint_days", _("Write at least the days that kept turns stay, or leave it empty.")
            )
        if not self.normalizers.is_valid():
            rows = [errors for row in self.normalizers.errors for errors in row.values()]
            for errors in (self.normalizers.non_form_errors(), *rows):
                for error in errors:
                    self.add_error(None, _("Normalizers: %(error)s") % {"error": error})

    def members(self) -> dict[str, Any]:
        entries = {entry["source_id"]: entry for entry in self.start["sources"]}
        # A source that was not on the form keeps its mode. It was revoked, or added after the form was
        # opened.
        for source in self.sources:
            if _field_of(source) in self.data:
                entries[str(source.id)] = _entry(source, self.cleaned_data[_field_of(source)])
        normalizers: dict[str, list[str]] = {}
        for row in self.normalizers.cleaned_data:
            if row.get("paths"):
                normalizers.setdefault(row["tool"], []).extend(row["paths"])
        return super().members() | {
            "sample_rate": float(self.cleaned_data["sample_rate"] / 100),
            "sources": list(filter(None, entries.values())),
            "normalizers": normalizers,
        }


def _entry(source: Source, chosen: str) -> dict[str, Any] | None:
    if chosen == _WITH_PROMPTS:
        return {"source_id": str(source.id), "content_mode": "stored", "prompts": True}
    return {"source_id": str(source.id), "content_mode": chosen} if chosen else None


def _field_of(source: Source) -> str:
    return f"source_{source.id.hex}"

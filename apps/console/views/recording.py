from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals.changes import FEATURE_NAMES, MODE_NAMES
from apps.approvals.services import propose
from apps.console.forms import Form, reason_field
from apps.console.navigation import Entry
from apps.console.pages import FORM, PageRequest, page
from apps.spaces.documents import as_json
from apps.spaces.models import Space


class DocumentForm(Form):
    base_version = forms.IntegerField(widget=forms.HiddenInput)
    reason = reason_field(_("The approver reads this."))


class FeaturesForm(DocumentForm):
    enabled = forms.MultipleChoiceField(
        label=_("Turned on"), choices=FEATURE_NAMES, required=False, widget=forms.CheckboxSelectMultiple
    )
    field_order = ["enabled"]


class RecordingForm(DocumentForm):
    content_mode = forms.ChoiceField(label=_("Default mode"), choices=MODE_NAMES, widget=forms.RadioSelect)
    kept_days = forms.IntegerField(label=_("Days that kept turns stay"), min_value=7, max_value=90)
    field_order = ["content_mode", "kept_days"]


def _edit(
    request: PageRequest, space: Space, document_type: str, form_class: type[Form], title: Any
) -> HttpResponse:
    document = as_json(space.document(document_type))
    form = form_class.of(request, initial=document | {"base_version": space.version_of(document_type)})
    if form.is_valid():
        typed = dict(form.cleaned_data)
        reason, base_version = typed.pop("reason"), typed.pop("base_version")
        with form.showing_refusals():
            diff = propose(
                space,
                document_type,
                document | typed,
                reason=reason,
                base_version=base_version,
                author=request.person,
            )
            return redirect("diff", space.slug, diff.id)
    return render(request, "recording/form.html", {"form": form, "title": title})


@page(Action.CONFIGURE_RECORDING, FORM)
def recording(request: PageRequest, space: Space) -> HttpResponse:
    return _edit(request, space, "recording", RecordingForm, _("Recording"))


@page(Action.CONFIGURE_RECORDING, FORM)
def features(request: PageRequest, space: Space) -> HttpResponse:
    return _edit(request, space, "features", FeaturesForm, _("Features"))


urlpatterns = [
    path("s/<slug:space>/recording/", recording, name="recording"),
    path("s/<slug:space>/features/", features, name="features"),
]
NAVIGATION = [
    Entry("configure", 30, _("Recording"), "sliders-horizontal", "recording", Action.CONFIGURE_RECORDING),
    Entry("configure", 40, _("Features"), "toggle-right", "features", Action.CONFIGURE_RECORDING),
]

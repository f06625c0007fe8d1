"""The forms for what a space records, what its agents may read back, and which features it has on."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals import sandbox, selectors, services, traffic
from apps.approvals.changes import FEATURE_NAMES
from apps.approvals.merging import carry_over
from apps.approvals.models import Diff
from apps.console.approvals import wording
from apps.console.approvals.forms import DocumentForm, FeaturesForm, RecordingForm
from apps.console.approvals.policy_form import PolicyForm
from apps.console.approvals.presenters import approval_context
from apps.console.pages import FORM, PageRequest, page
from apps.spaces import documents
from apps.spaces.models import Space


@page(Action.CONFIGURE_RECORDING, FORM)
def recording(request: PageRequest, space: Space) -> HttpResponse:
    return _edit(request, space, RecordingForm)


@page(Action.CONFIGURE_RECORDING, FORM)
def features(request: PageRequest, space: Space) -> HttpResponse:
    return _edit(request, space, FeaturesForm)


@page(Action.CONFIGURE_RECORDING, FORM)
def policy(request: PageRequest, space: Space) -> HttpResponse:
    return _edit(request, space, PolicyForm)


def _edit(request: PageRequest, space: Space, form_class: type[DocumentForm]) -> HttpResponse:
    """Shows or submits the form. A post from htmx only previews the change and who would have to approve it."""
    document_type, current = form_class.document_type, space.document(form_class.document_type)
    form = form_class(request.POST if request.method == "POST" else None, space, current)
    diff = _draft(request, space, form) if form.is_bound else None
    verdict = approval_context(diff, request.person) if diff else {}
    if request.headers.get("HX-Request"):
        return render(request, "recording/_preview.html", {"form": form, **verdict})

    if diff and form.cleaned_data["base_version"] < diff.base_version:
        form = form_class(None, space, diff.sides[1], reason=form["reason"].value())
        verdict["carried_over"] = True
    elif diff and diff.changes_nothing:
        form.add_error(None, _("Nothing differs from the settings in force."))
    elif diff and form.is_valid():
        with form.showing_refusals():
            proposed = services.propose(
                space,
                document_type,
                diff.document,
                reason=form.cleaned_data["reason"],
                base_version=diff.base_version,
                author=request.person,
            )
            return redirect("diff", space.slug, proposed.id)
    context = _document_context(request, space, document_type) | _choices(space, form) | verdict
    return render(request, f"recording/{document_type}.html", context | {"form": form})


def _draft(request: PageRequest, space: Space, form: DocumentForm) -> Diff | None:
    """Applies the person's edits to the version in force, which may be newer than the one that they opened."""
    document_type = form.document_type
    with form.showing_refusals():
        if (typed := form.typed()) is not None:
            document = carry_over(
                document_type,
                base=selectors.document_at(space, document_type, form.cleaned_data["base_version"]),
                edited=documents.parse(document_type, typed),
                current=space.document(document_type),
            )
            return services.draft(space, document_type, documents.as_json(document), author=request.person)
    return None


def _document_context(request: PageRequest, space: Space, document_type: str) -> dict[str, Any]:
    return {
        "type": document_type,
        "version": space.version_of(document_type),
        "pending": list(selectors.open_diffs(space, document_type).select_related("author")[:5]),
        "copy_to": sandbox.destination_of(request.person, space, document_type),
    }


def _choices(space: Space, form: DocumentForm) -> dict[str, Any]:
    if isinstance(form, PolicyForm):
        sources = list(space.sources.filter(revoked_at=None).order_by("name"))
        return {
            "sources": sources,
            "purposes": sorted({one for source in sources for one in source.purposes}),
        }
    if not isinstance(form, RecordingForm):
        return {
            "features": [(name, FEATURE_NAMES[name], text) for name, text in wording.FEATURE_MEANINGS.items()]
        }
    rates = traffic.turns_a_day(space)
    sending = traffic.by_source(rates)
    arriving: dict[UUID, set[str]] = defaultdict(set)
    for cohort in rates:
        arriving[cohort.source_id].add(cohort.content_mode)
    return {
        "modes": wording.MODES,
        "pins": wording.PIN_MEANINGS,
        "pointer_set_up": wording.POINTER_SET_UP,
        "sources": [
            (source, field, sending.get(source.id, 0), sorted(arriving[source.id]))
            for source, field in form.source_fields()
        ],
    }


urlpatterns = [
    path("s/<slug:space>/recording/", recording, name="recording"),
    path("s/<slug:space>/recall/", policy, name="policy"),
    path("s/<slug:space>/features/", features, name="features"),
]

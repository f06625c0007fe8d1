"""A space's past documents, and proposals that start from one of them or from the sandbox."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db.models import prefetch_related_objects
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.approvals import policy, sandbox, selectors, services
from apps.approvals.changes import changes_between, json_difference
from apps.approvals.models import Diff
from apps.console.approvals.forms import ProposalForm
from apps.console.approvals.presenters import approval_context, row_of
from apps.console.pages import FORM, PageRequest, page
from apps.core.crypto.canonical import digest
from apps.core.db.paging import paginate
from apps.core.errors import Conflict, Invalid
from apps.spaces import documents
from apps.spaces.models import Space
from apps.spaces.selectors import document_history


@page(Action.CONFIGURE)
def history(request: PageRequest, space: Space) -> HttpResponse:
    readable = policy.readable_types(request.person, space)
    document_type = request.GET.get("type") or ("recording" if "recording" in readable else readable[0])
    policy.require_reader(request.person, space, document_type)
    applied = selectors.diffs_for(request.person, space).filter(
        type=document_type, status=Diff.Status.APPLIED
    )
    found = paginate(applied, ("-applied_version",), request.GET.get("cursor"), limit=25)
    prefetch_related_objects([space], "sources")
    context = {
        "type": document_type,
        "types": {name: documents.NAMES[name] for name in readable},
        "may_write": document_type in policy.writable_types(request.person, space),
        "copy_to": sandbox.destination_of(request.person, space, document_type),
        "page": found,
        "rows": [row_of(diff) for diff in found.items],
    }
    return render(request, "approvals/history.html", context)


class ComparisonForm(forms.Form):
    old = forms.TypedChoiceField(coerce=int)
    new = forms.TypedChoiceField(coerce=int)

    def __init__(self, request: PageRequest, space: Space, document_type: str) -> None:
        versions = (
            document_history(space, document_type).order_by("-version").values_list("version", flat=True)
        )
        choices = [(number, _("Version %(number)d") % {"number": number}) for number in versions]
        choices.append((0, _("The defaults")))
        super().__init__({"new": choices[0][0], "old": choices[:2][-1][0]} | request.GET.dict())
        for name, label in (("old", _("From")), ("new", _("To"))):
            self.fields[name].label, self.fields[name].choices = label, choices  # type: ignore[attr-defined]


@page(Action.CONFIGURE)
def compare(request: PageRequest, space: Space, type: str) -> HttpResponse:
    policy.require_reader(request.person, space, type)
    form = ComparisonForm(request, space, type)
    context: dict[str, Any] = {"form": form, "type": type, "type_name": documents.NAMES[type]}
    if form.is_valid():
        sides = [selectors.document_at(space, type, form.cleaned_data[name]) for name in ("old", "new")]
        context |= {"changes": changes_between(space, type, *sides), "json_lines": json_difference(*sides)}
    return render(request, "approvals/compare.html", context)


@page(Action.CONFIGURE, FORM)
def restore(request: PageRequest, space: Space, type: str, version: int) -> HttpResponse:
    policy.require_reader(request.person, space, type)
    return _confirm(
        request,
        space,
        type,
        selectors.document_at(space, type, version),
        lambda **typed: services.restore(space, type, version, **typed),
        "approvals/restore.html",
        version=version,
    )


@page(Action.CONFIGURE, FORM)
def from_sandbox(request: PageRequest, space: Space, type: str) -> HttpResponse:
    copy = sandbox.copy_for(request.person, space, type)
    return _confirm(
        request,
        space,
        type,
        copy.document,
        lambda **typed: services.propose_from_sandbox(space, type, **typed),
        "approvals/from_sandbox.html",
        unmatched=copy.unmatched,
        types={name: documents.NAMES[name] for name in sandbox.copyable_types(request.person, space)},
    )


def _confirm(
    request: PageRequest,
    space: Space,
    document_type: str,
    document: Any,
    propose: Callable[..., Diff],
    template: str,
    **context: Any,
) -> HttpResponse:
    """Shows what a ready-made document would change, and proposes it with a reason."""
    current = space.version_of(document_type)
    form = ProposalForm.of(request, initial={"base_version": current})
    shown = digest(documents.as_json(document))
    if form.is_valid():
        with form.showing_refusals():
            if request.POST.get("shown", shown) != shown:
                raise Conflict(_("These settings changed while you had this page open. Check them again."))
            return redirect("diff", space.slug, propose(**form.cleaned_data, author=request.person).id)
        # The page now shows the change against this version, so a second try may go through.
        form.data = request.POST.dict() | {"base_version": current}
    context |= {
        "form": form,
        "shown": shown,
        "type": document_type,
        "type_name": documents.NAMES[document_type],
    }
    try:
        diff = services.draft(space, document_type, documents.as_json(document), author=request.person)
    except Invalid as invalid:
        context["refusal"] = invalid.detail
    else:
        context |= approval_context(diff, request.person) | {"json_lines": json_difference(*diff.sides)}
    return render(request, template, context)


urlpatterns = [
    path("s/<slug:space>/diffs/history/", history, name="document_history"),
    path("s/<slug:space>/diffs/history/<slug:type>/compare/", compare, name="document_compare"),
    path("s/<slug:space>/diffs/history/<slug:type>/<int:version>/restore/", restore, name="document_restore"),
    path("s/<slug:space>/diffs/from-sandbox/<slug:type>/", from_sandbox, name="document_from_sandbox"),
]

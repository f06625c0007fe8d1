"""The forms that add, edit and remove a rule. Each proposes a diff of the `alerts` document."""

from itertools import count
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.text import slugify
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.alerts import wording
from apps.alerts.preview import preview
from apps.alerts.selectors import DOCUMENT, rules_of
from apps.approvals import selectors, services
from apps.console.alerts.forms import MEANINGS, RuleForm
from apps.console.approvals.forms import ProposalForm
from apps.console.approvals.presenters import approval_context
from apps.console.pages import FORM, PageRequest, page
from apps.core.errors import Conflict, NotFound
from apps.spaces.documents import AlertRule, Alerts, as_json
from apps.spaces.models import Space

SHOWN_FIRINGS = 8
# What the form starts with, for the kinds that a new space has no rule of.
_STARTS = {
    "latency": AlertRule("latency", threshold=10_000, min_turns=20),
    "cost": AlertRule("cost", threshold=100, window_minutes=1440, per_source=False),
} | {rule.kind: rule for rule in Alerts().rules.values()}


@page(Action.CONFIGURE)
def choose_kind(request: PageRequest, space: Space) -> HttpResponse:
    kinds = [(kind, name, MEANINGS[kind]) for kind, name in wording.KIND_NAMES.items()]
    return render(request, "alerts/kinds.html", {"kinds": kinds})


@page(Action.CONFIGURE, FORM)
def add_rule(request: PageRequest, space: Space, alert_kind: str) -> HttpResponse:
    if alert_kind not in _STARTS:
        raise NotFound(_("There is no such kind of rule."))
    return _edit(request, space, None, _STARTS[alert_kind])


@page(Action.CONFIGURE, FORM)
def edit_rule(request: PageRequest, space: Space, rule_id: str) -> HttpResponse:
    return _edit(request, space, rule_id, _rule_in(space, rule_id))


@page(Action.CONFIGURE, FORM)
def remove_rule(request: PageRequest, space: Space, rule_id: str) -> HttpResponse:
    rule = _rule_in(space, rule_id)
    form = ProposalForm.of(request, initial={"base_version": space.version_of(DOCUMENT)})
    if form.is_valid() and (proposed := _propose(request, space, form, rule_id, None)):
        return proposed
    context = {"form": form, "name": wording.name_of(rule), "condition": wording.condition_of(rule)}
    return render(request, "alerts/remove.html", context)


def _edit(request: PageRequest, space: Space, rule_id: str | None, start: AlertRule) -> HttpResponse:
    """A post from htmx only previews the rule, the change, and who would have to approve it."""
    form = RuleForm.of(request, space=space, rule=start)
    rule = form.rule()
    if request.headers.get("HX-Request"):
        shown = _previewed(request, space, form, rule_id or _new_id(space, rule), rule) if rule else {}
        return render(request, "alerts/_preview.html", {"form": form, **shown})
    is_ready = rule and form.is_valid()
    if is_ready and (proposed := _propose(request, space, form, rule_id or _new_id(space, rule), rule)):
        return proposed
    context = {
        "form": form,
        "rule_id": rule_id,
        "name": wording.name_of(start),
        "meaning": MEANINGS[start.kind],
    }
    return render(request, "alerts/rule.html", context)


def _previewed(
    request: PageRequest, space: Space, form: RuleForm, rule_id: str, rule: AlertRule
) -> dict[str, Any]:
    found = preview(space, rule)
    context = {
        "preview": found,
        "firings": [(one, wording.figure(rule, one.peak)) for one in found.firings[:SHOWN_FIRINGS]],
        "has_figure": rule.threshold is not None,
    }
    with form.showing_refusals():
        diff = services.draft(space, DOCUMENT, _document_with(space, rule_id, rule), author=request.person)
        context |= approval_context(diff, request.person)
    return context


def _propose(
    request: PageRequest, space: Space, form: ProposalForm, rule_id: str, rule: AlertRule | None
) -> HttpResponse | None:
    """A colleague may have changed other rules since the form was opened, but not this one."""
    with form.showing_refusals():
        opened = selectors.document_at(space, DOCUMENT, form.cleaned_data["base_version"])
        if opened.rules.get(rule_id) != rules_of(space).get(rule_id):
            raise Conflict(
                _("This document has changed since you opened it. Start again from the current version.")
            )
        diff = services.propose(
            space,
            DOCUMENT,
            _document_with(space, rule_id, rule),
            reason=form.cleaned_data["reason"],
            base_version=space.version_of(DOCUMENT),
            author=request.person,
        )
        return redirect("diff", space.slug, diff.id)
    return None


def _document_with(space: Space, rule_id: str, rule: AlertRule | None) -> dict[str, Any]:
    return {"rules": {name: as_json(one) for name, one in (rules_of(space) | {rule_id: rule}).items() if one}}


def _new_id(space: Space, rule: Any) -> str:
    stem, taken = slugify(rule.name)[:60].strip("-_") or rule.kind.replace("_", "-"), rules_of(space)
    return next(
        one for number in count(1) if (one := f"{stem}-{number}" if number > 1 else stem) not in taken
    )


def _rule_in(space: Space, rule_id: str) -> AlertRule:
    if rule := rules_of(space).get(rule_id):
        return rule
    raise NotFound(_("There is no such rule. A new one exists once its diff is approved."))


urlpatterns = [
    path("s/<slug:space>/alerts/new/", choose_kind, name="alert_kinds"),
    path("s/<slug:space>/alerts/new/<str:alert_kind>/", add_rule, name="alert_rule_new"),
    path("s/<slug:space>/alerts/rules/<str:rule_id>/", edit_rule, name="alert_rule"),
    path("s/<slug:space>/alerts/rules/<str:rule_id>/remove/", remove_rule, name="alert_rule_remove"),
]

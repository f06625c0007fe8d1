"""Sources and their check-ups."""

from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Max
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.approvals.sources import create_source, edit_source, request_for
from apps.console.blockers import explain
from apps.console.confirming import Confirmation
from apps.console.forms import ReasonForm
from apps.console.omissions import explain_omissions
from apps.console.pages import FORM, PageRequest, page
from apps.console.posting.edits import one_editor_at_a_time
from apps.console.sources.forms import DryRunForm, SourceForm
from apps.console.sources.refusals import FIXES
from apps.console.sources.unused_spans import explain_unused
from apps.console.sources.wording import AUDIENCE_NAMES, advise
from apps.core import wire
from apps.otel.unused import unused_of
from apps.spaces.models import Space
from apps.spaces.selectors import live_keys, source_among, source_in
from apps.spaces.services.sources import SourceFields, fields_of, revoke_source
from apps.turns.ingest.dry_run import dry_run
from apps.turns.queries.checkup import (
    check_up,
    recent_refusals_by_source,
    recent_turns_by_source,
    sources_being_refused,
)


@page(Action.READ_SOURCES)
def source_list(request: PageRequest, space: Space) -> HttpResponse:
    sources = request.person.sources(Action.READ_SOURCES, space).annotate(
        last_used_at=Max("keys__last_used_at")
    )
    turns, refusals = recent_turns_by_source(space), recent_refusals_by_source(space)
    still_refused = sources_being_refused(space)
    keys = dict(live_keys(space).values_list("source_id").annotate(Count("id")))
    rows = [
        {
            "source": source,
            "audience": AUDIENCE_NAMES[source.audience],
            "turns": turns.get(source.id, 0),
            "refused": refusals.get(source.id, 0),
            "still_refused": source.id in still_refused,
            "keys": keys.get(source.id, 0),
        }
        for source in sorted(sources, key=lambda source: (bool(source.revoked_at), source.name.casefold()))
    ]
    return render(request, "sources/list.html", {"rows": rows})


@page(Action.READ_SOURCES)
def source_detail(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = source_among(request.person.sources(Action.READ_SOURCES, space), source_id)
    checkup = check_up(source)
    context = {"source": source, "audience": AUDIENCE_NAMES[source.audience], "checkup": checkup}
    if request.person.may(Action.READ_KEYS, space):
        context |= {
            # Rounded down, so that 100% means every turn.
            "replayable_percent": 100 * checkup.replayable_turns // max(checkup.turns, 1),
            "asked": request_for(source),
            "may_see_request": request.person.may(Action.DECIDE_REQUESTS, space),
            "findings": [advise(source, finding, request.person) for finding in checkup.findings],
            "refusals": [(refusal, FIXES.get(refusal.code, "")) for refusal in checkup.refusals],
            "blocked": [(explain(row.blocker), row.turns) for row in checkup.blocked],
            "unused": explain_unused(unused_of(source)),
            "trimmed": explain_omissions(checkup.trimmed),
            "keys": sorted(source.keys.order_by("-created_at"), key=lambda key: key.status != "active"),
        }
    return render(request, "sources/detail.html", context)


@page(Action.CHANGE_SOURCES, FORM)
def source_new(request: PageRequest, space: Space) -> HttpResponse:
    form = SourceForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            fields = wire.convert(form.cleaned_data, SourceFields)
            source = create_source(space, fields, author=request.person)
            messages.success(request, _("The source is created. It needs a key before it can send."))
            if request_for(source):
                messages.info(request, _("Its purposes or vendor wait for a second person's approval."))
            return redirect("key_new", space.slug, source.id)
    return render(request, "sources/form.html", {"form": form})


@page(Action.CHANGE_SOURCES, FORM)
@one_editor_at_a_time
def source_edit(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = source_in(space, source_id)
    form = SourceForm.of(request, initial=fields_of(source))
    if form.is_valid():
        with form.showing_refusals():
            edit_source(source_in(space, source_id), form.cleaned_data, author=request.person)
            messages.success(request, _("The source is saved."))
            return redirect("source", space.slug, source.id)
    return render(request, "sources/form.html", {"form": form, "source": source})


@page(Action.REVOKE, FORM)
def source_revoke(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = source_in(space, source_id)
    confirmation = Confirmation(
        _("Revoke %(source)s") % {"source": source.name},
        [
            _("Every key of this source is refused from the next request on."),
            _("What it has recorded stays until it expires or is erased."),
            _("This cannot be undone. To cut off one key and keep the source, revoke that key."),
        ],
        _("Revoke source"),
        reverse("source", args=[space.slug, source.id]),
        source.name,
        dangerous=True,
    )

    def revoke(reason: str) -> HttpResponse:
        revoke_source(source, reason=reason, actor=request.person.actor)
        return redirect(confirmation.back_url)

    return confirmation.respond(request, ReasonForm.of(request), revoke)


@page(Action.READ_KEYS, FORM)
def source_dry_run(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source, form = source_in(space, source_id), DryRunForm.of(request)
    context = {"source": source, "form": form}
    if form.is_valid():
        with form.showing_refusals():
            context["results"] = [
                (
                    trial,
                    FIXES.get(trial.code or "", ""),
                    list(map(explain, trial.replay_blockers)),
                    explain_omissions(trial.omissions),
                )
                for trial in dry_run(source, form.cleaned_data["record"].encode()).results
            ]
    return render(request, "sources/dry_run.html", context)


urlpatterns = [
    path("s/<slug:space>/sources/", source_list, name="sources"),
    path("s/<slug:space>/sources/new/", source_new, name="source_new"),
    path("s/<slug:space>/sources/<uuid:source_id>/", source_detail, name="source"),
    path("s/<slug:space>/sources/<uuid:source_id>/edit/", source_edit, name="source_edit"),
    path("s/<slug:space>/sources/<uuid:source_id>/revoke/", source_revoke, name="source_revoke"),
    path("s/<slug:space>/sources/<uuid:source_id>/dry-run/", source_dry_run, name="source_dry_run"),
]

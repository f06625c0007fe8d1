from datetime import timedelta

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.approvals.services import propose
from apps.console.overview.forms import GROUPINGS, FilterForm, MeasurementForm, PriceFormSet, TimeZoneForm
from apps.console.overview.links import TurnLinks
from apps.console.overview.report import MAX_ROWS, Report
from apps.console.overview.timeline import DEFAULT_PERIOD, Timeline
from apps.console.pages import FORM, PageRequest, page
from apps.console.posting.edits import one_editor_at_a_time
from apps.core.days import day_of
from apps.core.errors import NotFound
from apps.measurement.periods import Period
from apps.measurement.totals import DIMENSIONS, Scope
from apps.measurement.zones import set_time_zone
from apps.spaces.documents import as_json
from apps.spaces.models import Space
from apps.turns.storage.variety import MOST_NAMES


def _report(request: PageRequest, space: Space) -> tuple[FilterForm, Report]:
    sources = list(request.person.sources(Action.READ_TOTALS, space).defer("revocation_reason"))
    names = {source.id: source.name for source in sources}
    agents = space.cohorts.filter(source_id__in=names).values_list("agent", flat=True).distinct()
    # The menu may not have room for every agent, but the rows of the table link to any of them.
    name = request.GET.get("agent", "").replace("\0", "")
    asked = agents.filter(agent=name) if name else agents.none()
    form = FilterForm(request.GET, sources, [*agents.order_by("agent")[:MOST_NAMES], *asked])
    if not form.is_valid():
        raise NotFound(_("This space has no totals for that filter."))
    narrowed = {name: form.cleaned_data[name] for name in DIMENSIONS}
    timeline = Timeline(form.cleaned_data["period"] or DEFAULT_PERIOD, space.zone)
    links = TurnLinks(space, narrowed) if request.person.may(Action.READ_TURNS, space) else None
    return form, Report(Scope(space, list(names), **narrowed), timeline, names, links)


@page(Action.READ_TOTALS)
def overview(request: PageRequest, space: Space) -> HttpResponse:
    form, report = _report(request, space)
    by, chosen = form.cleaned_data["by"] or "source", request.GET.dict()
    rows = report.breakdown(by)
    for row in rows:
        if value := row.get("value"):
            row["url"] = reverse("overview", args=[space.slug], query=chosen | {by: value})
    context = {
        "form": form,
        "report": report,
        "panels": report.panels(),
        "rows": rows,
        "by": by,
        "by_label": GROUPINGS[by],
        "groupings": GROUPINGS,
        "narrowed": any(form.cleaned_data[name] for name in DIMENSIONS),
    }
    return render(request, "overview/page.html", context)


@page(Action.READ_TOTALS)
def by_step(request: PageRequest, space: Space) -> HttpResponse:
    """The charts as a table."""
    _form, report = _report(request, space)
    return render(request, "overview/days.html", {"report": report, "rows": report.by_step()})


@page(Action.READ_TOTALS)
def build_changes(request: PageRequest, space: Space) -> HttpResponse:
    """The overview loads these after its charts."""
    _form, report = _report(request, space)
    return render(request, "overview/_changes.html", {"changes": report.changes()})


@page(Action.MEASURE, FORM)
def prices(request: PageRequest, space: Space) -> HttpResponse:
    document = as_json(space.measurement)
    today = day_of(timezone.now())
    everything = Scope(space, list(space.sources.values_list("id", flat=True)))
    period = Period.of_utc_days(today - timedelta(days=90), today)
    unpriced = sorted(filter(None, everything.unpriced_models(period)))[:MAX_ROWS]
    listed = [{"model": model, **price} for model, price in sorted(document["prices"].items())]
    rows = PriceFormSet(request.POST or None, initial=listed + [{"model": model} for model in unpriced])
    form = MeasurementForm.of(request, initial=document | {"base_version": space.version_of("measurement")})
    if form.is_valid() and rows.is_valid():
        typed = dict(form.cleaned_data)
        reason, base_version = typed.pop("reason"), typed.pop("base_version")
        with form.showing_refusals():
            body = typed | {"prices": rows.prices()}
            diff = propose(
                space,
                "measurement",
                body,
                reason=reason,
                base_version=base_version,
                author=request.person,
            )
            return redirect("diff", space.slug, diff.id)
    return render(request, "overview/prices.html", {"form": form, "rows": rows, "unpriced": unpriced})


@page(Action.CONFIGURE, FORM)
@one_editor_at_a_time
def time_zone(request: PageRequest, space: Space) -> HttpResponse:
    form = TimeZoneForm.of(request, initial={"time_zone": space.time_zone})
    if form.is_valid():
        set_time_zone(space, form.cleaned_data["time_zone"], actor=request.person.actor)
        messages.success(request, _("The time zone is saved."))
        return redirect("overview", space.slug)
    return render(request, "overview/time_zone.html", {"form": form})


urlpatterns = [
    path("s/<slug:space>/overview/", overview, name="overview"),
    path("s/<slug:space>/overview/days/", by_step, name="overview_days"),
    path("s/<slug:space>/overview/changes/", build_changes, name="overview_changes"),
    path("s/<slug:space>/overview/prices/", prices, name="prices"),
    path("s/<slug:space>/overview/time-zone/", time_zone, name="time_zone"),
]

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Min
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.gate import Person
from apps.access.rules import Action
from apps.alerts import wording
from apps.alerts.models import Alert
from apps.alerts.selectors import DOCUMENT, alert_in, list_alerts, rules_of
from apps.approvals.selectors import open_diffs
from apps.console.overview.links import TurnLinks
from apps.console.pages import PageRequest, page
from apps.console.webhooks.health import health_of
from apps.spaces.documents import ALERT_EVENTS, SHORT_TIER
from apps.spaces.models import Space

MOST_FIRING_SHOWN = 200
# Rules are checked every five minutes, so after this long something is wrong.
OVERDUE = timedelta(minutes=15)


@page(Action.READ_ALERTS)
def alerts(request: PageRequest, space: Space) -> HttpResponse:
    ended = list_alerts(space, "ended", request.GET.get("cursor"), 20)
    checked_through = space.watches.aggregate(oldest=Min("checked_through"))["oldest"]
    rules = _rule_rows(space)
    context = {
        "firing": [_row(alert) for alert in list_alerts(space, "firing", None, MOST_FIRING_SHOWN).items],
        "ended": [_row(alert) for alert in ended.items],
        "page": ended,
        "rules": rules,
        "checked_through": checked_through,
        "is_overdue": checked_through and timezone.now() - checked_through > OVERDUE,
        "mail_cannot_leave": not settings.EMAIL_HOST and any(row["rule"].emails for row in rules),
        "pending": list(open_diffs(space, DOCUMENT).select_related("author")[:5]),
    }
    return render(request, "alerts/list.html", context)


@page(Action.READ_ALERTS)
def alert(request: PageRequest, space: Space, alert_id: UUID) -> HttpResponse:
    found, names = alert_in(space, alert_id), dict(space.sources.values_list("id", "name"))
    context = _row(found) | {
        "condition": wording.condition_of(found.rule),
        "scope": wording.scope_of(found.rule, names),
        "peak": wording.figure(found.rule, found.peak) if found.rule.threshold is not None else "",
        "rule_exists": found.rule_id in rules_of(space),
        "lead": _lead(request.person, space, found),
        "unsent": found.mails.filter(attempts__gt=0).order_by("id"),
    }
    return render(request, "alerts/alert.html", context)


def _row(alert: Alert) -> dict[str, Any]:
    finding = wording.finding_of(alert.rule, alert.value, alert.count)
    return {"alert": alert, "name": wording.name_of(alert.rule), "finding": finding}


def _rule_rows(space: Space) -> list[dict[str, Any]]:
    names, kinds = dict(space.sources.values_list("id", "name")), list(wording.KIND_NAMES)
    endpoints = {
        name: one for name, one in health_of(space).items() if any(map(one.endpoint.takes, ALERT_EVENTS))
    }
    return [
        {
            "id": rule_id,
            "rule": rule,
            "name": wording.name_of(rule),
            "condition": wording.condition_of(rule),
            "scope": wording.scope_of(rule, names),
            "endpoints": [health for name, health in endpoints.items() if name not in rule.skip_endpoints],
        }
        for rule_id, rule in sorted(rules_of(space).items(), key=lambda pair: kinds.index(pair[1].kind))
    ]


def _lead(person: Person, space: Space, alert: Alert) -> tuple[Any, str] | None:
    """Returns the label and the address of the page that shows what the alert is about."""
    rule = alert.rule
    if rule.kind in ("refusals", "silence"):
        url = (
            reverse("source", args=[space.slug, alert.source_id])
            if alert.source_id
            else reverse("sources", args=[space.slug])
        )
        return (_("See the check-up"), url) if person.may(Action.READ_SOURCES, space) else None
    if not person.may(Action.READ_TURNS, space):
        return None
    if alert.problem_id:
        is_there = space.problems.filter(id=alert.problem_id).exists()
        return (
            (_("See the problem"), reverse("problem", args=[space.slug, alert.problem_id]))
            if is_there
            else None
        )
    links = TurnLinks(space, {"source": str(alert.source_id or ""), "agent": rule.agent, "score": rule.score})
    since = alert.started_at - timedelta(minutes=rule.window_minutes)
    only = {"errors": {"flag": "error"}, "bad_scores": {"verdict": "bad"}}.get(rule.kind, {})
    if rule.kind == "bad_scores":
        # The list goes by a turn's start, which may be days before its score.
        since -= SHORT_TIER
    return _("See the turns"), links.between(since, alert.ended_at or timezone.now(), **only)


urlpatterns = [
    path("s/<slug:space>/alerts/", alerts, name="alerts"),
    path("s/<slug:space>/alerts/<uuid:alert_id>/", alert, name="alert"),
]

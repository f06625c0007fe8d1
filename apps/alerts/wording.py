"""Rules and alerts in plain words, for pages, diffs, e-mails and events alike."""

from collections.abc import Mapping
from uuid import UUID

from django.template.defaultfilters import floatformat
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from apps.spaces.documents import SHARE_KINDS, AlertRule

KIND_NAMES = {
    "errors": gettext_lazy("Share of errors"),
    "new_problem": gettext_lazy("New problem"),
    "slow_turns": gettext_lazy("Slow turns"),
    "latency": gettext_lazy("Mean latency"),
    "cost": gettext_lazy("Cost"),
    "bad_scores": gettext_lazy("Bad scores"),
    "refusals": gettext_lazy("Refusals"),
    "silence": gettext_lazy("Silent source"),
}
_CONDITIONS = {
    "errors": gettext_lazy("More than %(limit)s of at least %(least)s turns have an error in %(window)s."),
    "new_problem": gettext_lazy("A new problem appears. Turns needed: %(least)s. It is new for %(window)s."),
    "slow_turns": gettext_lazy(
        "More than %(limit)s of at least %(least)s turns take over %(slow)s in %(window)s."
    ),
    "latency": gettext_lazy("At least %(least)s turns take more than %(limit)s on average in %(window)s."),
    "cost": gettext_lazy("Turns cost more than %(limit)s in %(window)s. Turns needed: %(least)s."),
    "bad_scores": gettext_lazy("More than %(limit)s of at least %(least)s scores are bad in %(window)s."),
    "refusals": gettext_lazy("There are more than %(limit)s refusals in %(window)s."),
    "silence": gettext_lazy("No turn comes for %(window)s, after at least %(least)s in the day before."),
}
_FINDINGS = {
    "errors": gettext_lazy("Errors in %(window)s: %(value)s, over the limit of %(limit)s. Turns: %(count)s."),
    "new_problem": gettext_lazy("Something failed in a new way. New problems in those 5 minutes: %(value)s."),
    "slow_turns": gettext_lazy(
        "Turns slower than %(slow)s in %(window)s: %(value)s, over the limit of %(limit)s. Turns: %(count)s."
    ),
    "latency": gettext_lazy(
        "Mean latency in %(window)s: %(value)s, over the limit of %(limit)s. Turns: %(count)s."
    ),
    "cost": gettext_lazy("Cost in %(window)s: %(value)s, over the limit of %(limit)s. Turns: %(count)s."),
    "bad_scores": gettext_lazy(
        "Bad scores in %(window)s: %(value)s, over the limit of %(limit)s. Scores: %(count)s."
    ),
    "refusals": gettext_lazy("Refusals in %(window)s: %(value)s, over the limit of %(limit)s."),
    "silence": gettext_lazy("No turn came for %(window)s. Turns in the day before that: %(count)s."),
}


def name_of(rule: AlertRule) -> str:
    return rule.name or str(KIND_NAMES[rule.kind])


def condition_of(rule: AlertRule) -> str:
    return _CONDITIONS[rule.kind] % _parts(rule)


def scope_of(rule: AlertRule, source_names: Mapping[UUID, str]) -> str:
    everything = _("Each source") if rule.per_source else _("All sources together")
    parts = [source_names.get(rule.source_id, str(rule.source_id)) if rule.source_id else everything]
    if rule.agent:
        parts.append(_("agent “%(name)s”") % {"name": rule.agent})
    if rule.score:
        parts.append(_("scores named “%(name)s”") % {"name": rule.score})
    return ", ".join(parts)


def finding_of(rule: AlertRule, value: float, count: int) -> str:
    return _FINDINGS[rule.kind] % (_parts(rule) | {"value": figure(rule, value), "count": _number(count)})


def figure(rule: AlertRule, value: float, places: int = 2) -> str:
    if rule.kind in SHARE_KINDS:
        return f"{_number(value, places)}%"
    if rule.kind == "latency":
        return seconds(value, places)
    if rule.kind == "cost":
        return f"US$ {_number(value, places + 2 * (value < 1))}"
    return _number(value, places)


def seconds(milliseconds: float, places: int = 2) -> str:
    return f"{_number(milliseconds / 1000, places)} s"


def span(minutes: int) -> str:
    if minutes % 60:
        return _("%(count)d minutes") % {"count": minutes}
    return ngettext("%(count)d hour", "%(count)d hours", minutes // 60) % {"count": minutes // 60}


def _parts(rule: AlertRule) -> dict[str, str]:
    return {
        "limit": figure(rule, rule.threshold or 0, 9),
        "least": _number(rule.min_turns),
        "window": span(rule.window_minutes),
        "slow": seconds(rule.slower_than_ms or 0),
    }


def _number(value: float, most_places: int = 0) -> str:
    places = len(f"{value:.{most_places}f}".partition(".")[2].rstrip("0"))
    return str(floatformat(value, f"{places}g"))

"""What differs between two documents, in plain words, and which differences are sensitive."""

import difflib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from apps.alerts import wording
from apps.recall.grants import satisfies
from apps.spaces.documents import (
    FEATURES,
    ORIGINS,
    PINS,
    AlertRule,
    Alerts,
    Features,
    Measurement,
    Policy,
    Recording,
    Rule,
    WebhookEndpoint,
    as_json,
    keeps_more,
)
from apps.spaces.models import Space

MODE_NAMES = {
    "stored": gettext_lazy("full values"),
    "pointer": gettext_lazy("pointers to your store"),
    "hash_only": gettext_lazy("digests only"),
}
FEATURE_NAMES = {
    "turns": gettext_lazy("Recording of turns"),
    "notifications": gettext_lazy("Notification feed"),
}
KIND_NAMES = {
    "message": gettext_lazy("messages"),
    "action": gettext_lazy("actions"),
    "system_event": gettext_lazy("system events"),
    "handoff": gettext_lazy("handoffs"),
}
ORIGIN_NAMES = {
    "source": gettext_lazy("the same source"),
    "vendor": gettext_lazy("the same vendor"),
    "any": gettext_lazy("any source"),
}
LEVEL_NAMES = {
    "V0": gettext_lazy("V0 (no proof)"),
    **{level: level for level in ("V1", "V2", "V3", "V4")},
    "no_customer": gettext_lazy("no customer present"),
}
_FEATURE_EFFECTS = {
    ("turns", True): gettext_lazy("Turns and messages start being stored."),
    ("turns", False): gettext_lazy("What agents do is no longer recorded."),
    ("notifications", True): gettext_lazy("Keys can read this space's events."),
    ("notifications", False): gettext_lazy("Whatever reads the feed stops getting events."),
}


@dataclass(frozen=True)
class Change:
    subject: str
    before: str
    after: str
    # The reason that the change needs approval from security, or empty if it does not.
    sensitive_because: str = ""


def changes_between(space: Space, document_type: str, before: Any, after: Any) -> list[Change]:
    return [
        change for change in _COMPARERS[document_type](space, before, after) if change.before != change.after
    ]


def is_sensitive(changes: list[Change]) -> bool:
    return any(change.sensitive_because for change in changes)


def json_difference(before: Any, after: Any) -> list[tuple[str, str]]:
    """Each line of the two documents' JSON, marked `-`, `+` or with a space."""
    old, new = (
        json.dumps(as_json(side), indent=2, sort_keys=True, ensure_ascii=False).split("\n")
        for side in (before, after)
    )
    lines = list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))
    # The first three are the headers of the files and of the only hunk.
    return [(line[0], line[1:]) for line in lines[3:]] or [(" ", line) for line in new]


def _on_or_off(on: bool) -> str:
    return _("on") if on else _("off")


def _features(space: Space, before: Features, after: Features) -> Iterator[Change]:
    for feature in FEATURES:
        was, will_be = _on_or_off(feature in before.enabled), _on_or_off(feature in after.enabled)
        why = str(_FEATURE_EFFECTS[feature, feature in after.enabled])
        yield Change(str(FEATURE_NAMES[feature]), was, will_be, why)


def _recording(space: Space, before: Recording, after: Recording) -> Iterator[Change]:
    yield from _modes(space, before, after)
    for pin in PINS:
        was, will_be = (
            _("required") if pin in side.required_pins else _("not required") for side in (before, after)
        )
        yield Change(_("Pin “%(pin)s”") % {"pin": pin}, was, will_be)
    for subject, old, new in (
        (_("Kept turns stay"), before.kept_days, after.kept_days),
        (_("Scenario turns stay"), before.scenario_days, after.scenario_days),
    ):
        why = _("Data is kept for longer.") if new > old else _("Data is deleted sooner.")
        yield Change(subject, _days(old), _days(new), why)
    if before.complaint_days != after.complaint_days:
        was, will_be = (
            _days(side.complaint_days) if side.complaint_days else _("as long as kept turns")
            for side in (before, after)
        )
        is_shorter = after.days_for_complaints < before.days_for_complaints
        why = _("Data is deleted sooner.") if is_shorter else _("Data is kept for longer.")
        yield Change(_("Complaints stay"), was, will_be, why)
    why = _("More conversations are kept.") if after.sample_rate > before.sample_rate else ""
    yield Change(
        _("Sample of conversations kept"), _percent(before.sample_rate), _percent(after.sample_rate), why
    )
    why = "" if after.pii_model else _("Less is masked.")
    yield Change(
        _("Second pass for personal data"), _on_or_off(before.pii_model), _on_or_off(after.pii_model), why
    )
    for tool in sorted(before.normalizers.keys() | after.normalizers.keys()):
        was, will_be = (", ".join(side.normalizers.get(tool, [])) or _("nothing") for side in (before, after))
        yield Change(_("Dropped before hashing, for %(tool)s") % {"tool": tool}, was, will_be)


def _modes(space: Space, before: Recording, after: Recording) -> Iterator[Change]:
    more = _("More of each turn is kept.")
    was, will_be = str(MODE_NAMES[before.content_mode]), str(MODE_NAMES[after.content_mode])
    yield Change(
        _("Default mode"), was, will_be, more if keeps_more(after.content_mode, before.content_mode) else ""
    )

    listed = {entry.source_id for entry in before.sources + after.sources}
    # This filters in Python, so that a page that lists diffs can prefetch the sources once.
    sources = [source for source in space.sources.all() if source.id in listed] if listed else []
    for source in sorted(sources, key=lambda source: source.name):
        was, will_be = (
            str(MODE_NAMES[own])
            if (own := side.own_mode(source.id))
            else _("%(mode)s (the default)") % {"mode": MODE_NAMES[side.content_mode]}
            for side in (before, after)
        )
        why = more if keeps_more(after.mode_of(source.id), before.mode_of(source.id)) else ""
        yield Change(source.name, was, will_be, why)

        old, new = before.otlp_mode_of(source.id), after.otlp_mode_of(source.id)
        why = _("Values in its spans are stored.") if keeps_more(new, old) else ""
        subject = _("%(source)s, through OpenTelemetry") % {"source": source.name}
        yield Change(subject, str(MODE_NAMES[old]), str(MODE_NAMES[new]), why)

        kept, will_keep = before.keeps_prompts(source.id), after.keeps_prompts(source.id)
        why = _("The instructions, history and answer of each model call are stored.") if will_keep else ""
        subject = _("%(source)s, prompts") % {"source": source.name}
        yield Change(subject, _on_or_off(kept), _on_or_off(will_keep), why)


def _policy(space: Space, before: Policy, after: Policy) -> Iterator[Change]:
    why = ""
    if after.history_days > before.history_days:
        longer = after.events_stay > before.events_stay
        why = _("Events are kept and released for longer.") if longer else _("Older events are released.")
    elif after.events_stay < before.events_stay:
        why = _("Data is deleted sooner.")
    yield Change(_("Days of history"), _days(before.history_days), _days(after.history_days), why)
    for purpose in sorted({rule.purpose for rule in before.rules + after.rules}):
        old, new = ([rule for rule in side.rules if rule.purpose == purpose] for side in (before, after))
        was, will_be = (
            "; ".join(_rule_in_words(rule) for rule in rules if rule not in others) or _("no such rule")
            for rules, others in ((old, new), (new, old))
        )
        releases_more = not all(_is_covered(rule, kind, old) for rule in new for kind in rule.kinds)
        why = _("More of customers' history is released to agents.") if releases_more else ""
        yield Change(_("Rule for “%(purpose)s”") % {"purpose": purpose}, was, will_be, why)


def _is_covered(rule: Rule, kind: str, others: list[Rule]) -> bool:
    return any(
        kind in other.kinds
        and ORIGINS.index(other.origin) >= ORIGINS.index(rule.origin)
        and satisfies(rule.min_verification, other.min_verification)
        for other in others
    )


def _rule_in_words(rule: Rule) -> str:
    return _("%(kinds)s from %(origin)s, at %(level)s") % {
        "kinds": kind_names(rule.kinds),
        "origin": ORIGIN_NAMES[rule.origin],
        "level": rule.min_verification,
    }


def kind_names(kinds: Iterable[str]) -> str:
    return ", ".join(str(KIND_NAMES[kind]) for kind in kinds)


def _endpoints(space: Space, before: list[WebhookEndpoint], after: list[WebhookEndpoint]) -> Iterator[Change]:
    old, new = ({endpoint.endpoint_id: endpoint for endpoint in side} for side in (before, after))
    for name in sorted(old.keys() | new.keys()):
        rows = (
            (_("Webhook “%(name)s”, address"), _("It changes where events go.")),
            (_("Webhook “%(name)s”, events"), _("It changes which events leave.")),
            (_("Webhook “%(name)s”, delivery"), _("It starts or stops events leaving.")),
        )
        for (subject, why), was, will_be in zip(
            rows, _endpoint_facts(old.get(name)), _endpoint_facts(new.get(name)), strict=True
        ):
            yield Change(subject % {"name": name}, was, will_be, why)


def _endpoint_facts(endpoint: WebhookEndpoint | None) -> tuple[str, str, str]:
    if not endpoint:
        return _("none"), _("none"), _on_or_off(False)
    events = ", ".join(_("every event") if name == "*" else name for name in endpoint.event_types)
    address = f"{endpoint.url} (Slack)" if endpoint.is_slack else endpoint.url
    return address, events or _("none"), _on_or_off(endpoint.enabled)


def _measurement(space: Space, before: Measurement, after: Measurement) -> Iterator[Change]:
    was, will_be = (_dollars(side.memory_off_cost_per_turn_usd) for side in (before, after))
    yield Change(_("Cost of a turn without memory"), was, will_be)
    for model in sorted(before.prices.keys() | after.prices.keys()):
        for member, subject in (
            ("input", _("%(model)s, a million input tokens")),
            ("cached", _("%(model)s, a million cached tokens")),
            ("cache_write", _("%(model)s, a million tokens written to the cache")),
            ("output", _("%(model)s, a million output tokens")),
        ):
            was, will_be = (
                _dollars(getattr(side.prices.get(model), member, None)) for side in (before, after)
            )
            yield Change(subject % {"model": model}, was, will_be)


def _alerts(space: Space, before: Alerts, after: Alerts) -> Iterator[Change]:
    told = {address for rule in before.rules.values() for address in rule.emails}
    sources = {source.id: source.name for source in space.sources.all()}
    for rule_id, rule in sorted((before.rules | after.rules).items()):
        old, new = (_alert_facts(side.rules.get(rule_id), sources) for side in (before, after))
        is_new_address = rule_id in after.rules and not told.issuperset(rule.emails)
        rows = (
            (_("Alert “%(name)s”"), ""),
            (_("Alert “%(name)s”, name"), ""),
            (_("Alert “%(name)s”, e-mail"), _("Alerts go to a new address.") if is_new_address else ""),
            (_("Alert “%(name)s”, endpoints left out"), ""),
        )
        for (subject, why), was, will_be in zip(rows, old, new, strict=True):
            yield Change(subject % {"name": rule_id}, was, will_be, why)


def _alert_facts(rule: AlertRule | None, sources: dict[Any, str]) -> list[str]:
    if not rule:
        return [_("none")] * 4
    state = "" if rule.enabled else f" ({_on_or_off(False)})"
    condition = f"{wording.scope_of(rule, sources)}{state}: {wording.condition_of(rule)}"
    others = (rule.name, ", ".join(rule.emails), ", ".join(rule.skip_endpoints))
    return [condition, *(text or _("none") for text in others)]


def _days(count: int) -> str:
    return ngettext("%(count)d day", "%(count)d days", count) % {"count": count}


def _percent(rate: float) -> str:
    return f"{rate * 100:.15g}%"


def _dollars(amount: float | None) -> str:
    return _("not set") if amount is None else f"US$ {amount:.15g}"


_COMPARERS: dict[str, Callable[[Space, Any, Any], Iterator[Change]]] = {
    "features": _features,
    "recording": _recording,
    "policy": _policy,
    "webhook-endpoints": _endpoints,
    "measurement": _measurement,
    "alerts": _alerts,
}

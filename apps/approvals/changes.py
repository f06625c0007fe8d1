"""What differs between two documents, in plain words, and which differences are sensitive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from apps.spaces.documents import (
    FEATURES,
    PINS,
    Features,
    Measurement,
    Recording,
    WebhookEndpoint,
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


@dataclass(frozen=True)
class Change:
    subject: str
    before: str
    after: str
    # Why security must approve it. Empty when it need not.
    sensitive_because: str = ""


def changes_between(space: Space, document_type: str, before: Any, after: Any) -> list[Change]:
    return [
        change for change in _COMPARERS[document_type](space, before, after) if change.before != change.after
    ]


def is_sensitive(changes: list[Change]) -> bool:
    return any(change.sensitive_because for change in changes)


def _on_or_off(on: bool) -> str:
    return _("on") if on else _("off")


def _features(space: Space, before: Features, after: Features) -> Iterator[Change]:
    for feature in FEATURES:
        was, will_be = _on_or_off(feature in before.enabled), _on_or_off(feature in after.enabled)
        yield Change(str(FEATURE_NAMES[feature]), was, will_be, _("It changes what this space does."))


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
    for source in space.sources.filter(id__in=listed).order_by("name"):
        was, will_be = (
            str(MODE_NAMES[side.mode_of(source.id)])
            + ("" if side.own_mode(source.id) else " " + _("(the default)"))
            for side in (before, after)
        )
        why = more if keeps_more(after.mode_of(source.id), before.mode_of(source.id)) else ""
        yield Change(source.name, was, will_be, why)

        old, new = before.otlp_mode_of(source.id), after.otlp_mode_of(source.id)
        why = _("Values in its spans are stored.") if keeps_more(new, old) else ""
        subject = _("%(source)s, through OpenTelemetry") % {"source": source.name}
        yield Change(subject, str(MODE_NAMES[old]), str(MODE_NAMES[new]), why)


def _endpoints(space: Space, before: list[WebhookEndpoint], after: list[WebhookEndpoint]) -> Iterator[Change]:
    old, new = (
        {
            endpoint.endpoint_id: f"{endpoint.url} [{', '.join(endpoint.event_types)}], {_on_or_off(endpoint.enabled)}"
            for endpoint in side
        }
        for side in (before, after)
    )
    for name in sorted(old.keys() | new.keys()):
        subject = _("Webhook “%(name)s”") % {"name": name}
        yield Change(
            subject, old.get(name, _("none")), new.get(name, _("none")), _("It changes where events go.")
        )


def _measurement(space: Space, before: Measurement, after: Measurement) -> Iterator[Change]:
    was, will_be = (_dollars(side.memory_off_cost_per_turn_usd) for side in (before, after))
    yield Change(_("Cost of a turn without memory"), was, will_be)
    for model in sorted(before.prices.keys() | after.prices.keys()):
        for member, subject in (
            ("input", _("%(model)s, a million input tokens")),
            ("cached", _("%(model)s, a million cached tokens")),
            ("output", _("%(model)s, a million output tokens")),
        ):
            was, will_be = (
                _dollars(getattr(side.prices.get(model), member, None)) for side in (before, after)
            )
            yield Change(subject % {"model": model}, was, will_be)


def _days(count: int) -> str:
    return ngettext("%(count)d day", "%(count)d days", count) % {"count": count}


def _percent(rate: float) -> str:
    return f"{rate * 100:.15g}%"


def _dollars(amount: float | None) -> str:
    return _("not set") if amount is None else f"US$ {amount:.15g}"


_COMPARERS: dict[str, Callable[[Space, Any, Any], Iterator[Change]]] = {
    "features": _features,
    "recording": _recording,
    "webhook-endpoints": _endpoints,
    "measurement": _measurement,
}

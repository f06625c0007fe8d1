"""The tags and filters that every template has."""

import json
from datetime import date, datetime
from functools import cache, lru_cache
from typing import Any

from django import template
from django.utils import timezone
from django.utils.formats import date_format, number_format
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import get_language
from django.utils.translation import gettext as _
from lucide.templatetags.lucide import lucide

from apps.access.gate import Person
from apps.access.rules import Action
from apps.approvals.changes import MODE_NAMES

register = template.Library()


@register.simple_tag
@cache
def icon(name: str, size: int = 16) -> str:
    return lucide(name, size=size, **{"class": "icon", "aria-hidden": "true"})


@register.simple_tag(takes_context=True)
def may(context: template.Context, action: str) -> bool:
    person: Person = context["person"]
    return person.may(Action[action], context.get("space"))


@register.filter
def moment(value: datetime | None, precision: str = "minutes") -> SafeString | str:
    """In the reader's zone, which it names."""
    if not value:
        return "—"
    local = timezone.localtime(value)
    zone = _zone_name(local)
    shown = f"{_day(local.date(), get_language())}, {local.time().isoformat(precision)}"
    # Nothing here is anyone's text, so a long list need not pay to escape it.
    return SafeString(f'<time datetime="{value.isoformat()}">{shown} <small>{zone}</small></time>')


@lru_cache(maxsize=1024)
def _day(day: date, _language: str | None) -> str:
    return date_format(day, "j M Y")


@register.filter
def clock(value: datetime) -> SafeString:
    """The time of day alone, for use under a heading that names the day and the zone."""
    shown = f"{timezone.localtime(value):%H:%M:%S}"
    return format_html('<time datetime="{}">{}</time>', value.isoformat(), shown)


@register.filter
def day_and_zone(value: datetime) -> str:
    local = timezone.localtime(value)
    return f"{date_format(local, 'l, j F Y')} ({_zone_name(local)})"


def _zone_name(local: datetime) -> str:
    zone = local.tzname() or ""
    return f"UTC{zone}" if zone.startswith(("+", "-")) else zone


@register.filter
def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return _("unknown")
    return (
        f"{milliseconds:.0f} ms"
        if milliseconds < 1000
        else f"{number_format(round(milliseconds / 1000, 1))} s"
    )


@register.filter
def known(number: int | None) -> str:
    return _("unknown") if number is None else number_format(number, force_grouping=True)


@register.filter
def mode_name(mode: str) -> str:
    return str(MODE_NAMES[mode])


@register.filter
def words(name: str) -> str:
    """A name from the protocol, such as `guard_acted`, without its underscores."""
    return name.replace("_", " ")


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """For a sender's own keys: `mapping.items` would find a key named "items" first."""
    return list(mapping.items())

"""The tags and filters that every template has."""

import json
from datetime import date, datetime
from functools import cache, lru_cache
from typing import Any

from django import template
from django.db.models import Model
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.safestring import SafeString
from django.utils.translation import get_language
from django.utils.translation import gettext as _
from lucide.templatetags.lucide import lucide

from apps.access.gate import Person
from apps.access.rules import Action
from apps.approvals.changes import MODE_NAMES, kind_names
from apps.console.numbers import number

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
    """Shows a time in the reader's time zone, with the name of that zone."""
    if not value:
        return "—"
    local = timezone.localtime(value)
    zone = _zone_name(local)
    shown = f"{spell_day(local.date(), 'j M Y')}, {local.time().isoformat(precision)}"
    # None of this comes from a user, so it needs no escaping.
    return SafeString(f'<time datetime="{value.isoformat()}">{shown} <small>{zone}</small></time>')


def spell_day(day: date, form: str) -> str:
    return _day(day, form, get_language())


@lru_cache(maxsize=1024)
def _day(day: date, form: str, _language: str | None) -> str:
    return date_format(day, form)


@register.filter
def clock(value: datetime) -> SafeString:
    """The time of day alone, for use under a heading that names the day and the zone."""
    return SafeString(f'<time datetime="{value.isoformat()}">{timezone.localtime(value):%H:%M:%S}</time>')


@register.filter
def day_and_zone(value: datetime) -> str:
    local = timezone.localtime(value)
    # Translators: a Django date format, as in "Saturday, 2 January 2027".
    day = spell_day(local.date(), _("l, j F Y"))
    return f"{day} ({_zone_name(local)})"


def _zone_name(local: datetime) -> str:
    zone = local.tzname() or ""
    return f"UTC{zone}" if zone.startswith(("+", "-")) else zone


@register.filter
def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return _("unknown")
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{number(milliseconds / 1000, 1)} s"


@register.filter
def known(count: int | None) -> str:
    return _("unknown") if count is None else number(count)


@register.filter
def label(row: Model, name: str) -> str:
    """Does what `get_FOO_display` does, but faster in a list, because it translates only the chosen label."""
    field: Any = row._meta.get_field(name)
    value = getattr(row, name)
    return str(next((text for choice, text in field.flatchoices if choice == value), value))


@register.filter
def mode_name(mode: str) -> str:
    return str(MODE_NAMES[mode])


register.filter(kind_names)


@register.filter
def words(name: str) -> str:
    """A name from the protocol, such as `guard_acted`, without its underscores."""
    return name.replace("_", " ")


@register.filter
def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """Lists a mapping's items. In a template, `mapping.items` would return a sender's own key named "items"."""
    return list(mapping.items())

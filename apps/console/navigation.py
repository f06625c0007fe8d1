"""The sidebar. Each module of views lists its own entries as `NAVIGATION`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, Literal

from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from apps import console
from apps.access.gate import Person
from apps.access.rules import Action
from apps.core.modules import modules_of
from apps.operations.health import jobs_have_stopped
from apps.spaces.models import Space

Section = Literal["observe", "configure", "privacy", "organisation"]
SECTIONS = {
    "observe": "",
    "configure": _("Configure"),
    "privacy": _("Privacy"),
    "organisation": _("Organisation"),
}


@dataclass(frozen=True)
class Entry:
    section: Section
    # Lower comes first in its section.
    position: int
    label: Any
    icon: str
    url_name: str
    action: Action
    count: Callable[[Person], int] | None = None
    # For a count that is the same for everyone in the space.
    count_in: Callable[[Space], int] | None = None
    in_space: bool = True
    # The URL names of other pages that highlight this entry, although their paths do not start with its path.
    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Link:
    entry: Entry
    url: str


def links_for(person: Person, space: Space | None) -> list[Link]:
    return [link for link in _links(space and space.slug) if person.may(link.entry.action, space)]


@lru_cache(maxsize=256)
def _links(slug: str | None) -> list[Link]:
    modules = modules_of(console, "views")
    entries = [entry for module in modules for entry in getattr(module, "NAVIGATION", ())]
    return [
        Link(entry, reverse(entry.url_name, args=[slug] if entry.in_space else []))
        for entry in sorted(entries, key=lambda entry: (list(SECTIONS).index(entry.section), entry.position))
        if slug or not entry.in_space
    ]


def current_space(request: HttpRequest, person: Person) -> Space | None:
    """The page's own space, or else the one that this browser was last in."""
    last = next((space for space in person.spaces if space.slug == request.COOKIES.get("space")), None)
    return getattr(request, "space", None) or last or next(iter(person.spaces), None)


def _count(entry: Entry, person: Person, space: Space | None) -> int:
    if entry.count_in and space:
        return entry.count_in(space)
    return entry.count(person) if entry.count else 0


def shell(request: HttpRequest) -> dict[str, Any]:
    person: Person | None = getattr(request, "person", None)
    if not person:
        return {}

    def sections() -> list[dict[str, Any]]:
        space = current_space(request, person)
        links = links_for(person, space)
        here = max((link.url for link in links if request.path.startswith(link.url)), key=len, default="")
        url_name = request.resolver_match and request.resolver_match.url_name
        here = next((link.url for link in links if url_name in link.entry.also), here)
        return [
            {
                "title": SECTIONS[section],
                "links": [
                    {
                        "url": link.url,
                        "label": link.entry.label,
                        "icon": link.entry.icon,
                        "current": link.url == here,
                        "count": _count(link.entry, person, space),
                    }
                    for link in group
                ],
            }
            for section, group in groupby(links, key=lambda link: link.entry.section)
        ]

    # Some of these are callables, so that a page fragment with no sidebar runs none of their queries.
    return {
        "person": person,
        "space": getattr(request, "space", None),
        "sidebar_space": lambda: current_space(request, person),
        "sidebar": sections,
        "jobs_have_stopped": jobs_have_stopped,
    }

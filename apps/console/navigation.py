"""The sidebar, and the tabs above the pages that share one of its entries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.urls import get_script_prefix, resolve, reverse
from django.utils.translation import gettext_lazy as _

from apps.access.gate import Person
from apps.access.rules import Action
from apps.alerts.selectors import firing
from apps.approvals.selectors import count_waiting_for
from apps.complaints.referrals import waiting_counts
from apps.operations.health import jobs_have_stopped
from apps.spaces.models import Space


@dataclass(frozen=True)
class Tab:
    """A page, and those whose paths start with its path. It is shown to whoever its view lets in."""

    label: Any
    url_name: str
    count: Callable[[Person, Space], int] | None = None
    in_space: bool = True
    # The start of the paths of other pages that belong to it.
    also: str | None = None


@dataclass(frozen=True, eq=False)
class Entry:
    """A line of the sidebar. It leads to the first of its tabs that the person may open."""

    label: Any
    icon: str
    tabs: list[Tab]


def _alone(label: Any, icon: str, url_name: str, **options: Any) -> Entry:
    return Entry(label, icon, [Tab(label, url_name, **options)])


SIDEBAR: list[tuple[Any, list[Entry]]] = [
    (
        "",
        [
            _alone(_("Overview"), "chart-column", "overview"),
            _alone(_("Conversations"), "messages-square", "conversations"),
            _alone(_("Turns"), "list-tree", "turns"),
            Entry(
                _("Quality"),
                "list-checks",
                [
                    Tab(_("Problems"), "problems"),
                    Tab(_("Scores"), "scores"),
                    Tab(_("Scenarios"), "scenarios"),
                ],
            ),
            _alone(_("Alerts"), "bell", "alerts", count=lambda person, space: firing(space).count()),
            _alone(_("Complaints"), "life-buoy", "complaints"),
        ],
    ),
    (
        _("Configure"),
        [
            _alone(_("Get started"), "rocket", "setup"),
            _alone(_("Sources"), "plug", "sources"),
            Entry(
                _("Settings"),
                "sliders-horizontal",
                [
                    Tab(_("Recording"), "recording"),
                    Tab(_("Recall"), "policy"),
                    Tab(_("Features"), "features"),
                    Tab(_("Webhooks"), "webhooks"),
                ],
            ),
            _alone(
                _("Approvals"),
                "git-pull-request-arrow",
                "diffs",
                count=lambda person, space: count_waiting_for(person),
                also="/requests/",
            ),
        ],
    ),
    (
        _("Governance"),
        [
            Entry(
                _("Privacy"),
                "scale",
                [
                    Tab(
                        _("Referrals"),
                        "referrals",
                        lambda person, space: sum(waiting_counts(person).values()),
                    ),
                    Tab(_("Legal holds"), "holds"),
                    Tab(_("Erasures"), "erasures"),
                    Tab(_("Data requests"), "packages"),
                    Tab(_("Retention"), "retention"),
                ],
            ),
            _alone(_("Audit"), "scroll-text", "audit", also="/audit/"),
            Entry(
                _("People"),
                "users",
                [
                    Tab(_("People"), "people", in_space=False),
                    Tab(_("Access review"), "access", in_space=False),
                ],
            ),
            _alone(_("Projects"), "folder", "projects", in_space=False),
        ],
    ),
]


@dataclass(frozen=True)
class Link:
    section: Any
    entry: Entry
    tab: Tab
    url: str
    action: Action


def links_for(person: Person, space: Space | None) -> list[Link]:
    return [link for link in _links(space and space.slug) if person.may(link.action, space)]


@lru_cache(maxsize=256)
def _links(slug: str | None) -> list[Link]:
    def link(section: Any, entry: Entry, tab: Tab) -> Link:
        url = reverse(tab.url_name, args=[slug] if tab.in_space else [])
        view: Any = resolve("/" + url.removeprefix(get_script_prefix())).func
        return Link(section, entry, tab, url, view.action)

    return [
        link(section, entry, tab)
        for section, entries in SIDEBAR
        for entry in entries
        for tab in entry.tabs
        if slug or not tab.in_space
    ]


def current_space(request: HttpRequest, person: Person) -> Space | None:
    """The page's own space, or else the one that this browser was last in."""
    last = next((space for space in person.spaces if space.slug == request.COOKIES.get("space")), None)
    return getattr(request, "space", None) or last or next(iter(person.spaces), None)


def _current_link(request: HttpRequest, links: list[Link]) -> Link | None:
    above = [
        link
        for link in links
        if request.path.startswith(link.url)
        or (link.tab.also and request.path_info.startswith(link.tab.also))
    ]
    return max(above, key=lambda link: len(link.url), default=None)


def _sidebar(request: HttpRequest, person: Person) -> list[dict[str, Any]]:
    space = current_space(request, person)
    links = links_for(person, space)
    here = _current_link(request, links)

    def tab(link: Link) -> dict[str, Any]:
        count = link.tab.count(person, space) if link.tab.count and space else 0
        return {"label": link.tab.label, "url": link.url, "current": link is here, "count": count}

    def line(entry: Entry, own: list[Link]) -> dict[str, Any]:
        tabs = [tab(link) for link in own]
        return {
            "section": own[0].section,
            "label": entry.label,
            "icon": entry.icon,
            "url": own[0].url,
            "current": any(tab["current"] for tab in tabs),
            "count": sum(tab["count"] for tab in tabs),
            "tabs": tabs,
        }

    return [line(entry, list(own)) for entry, own in groupby(links, key=lambda link: link.entry)]


def shell(request: HttpRequest) -> dict[str, Any]:
    person: Person | None = getattr(request, "person", None)
    if not person:
        return {}
    # Some of these are callables, so that a page fragment with no sidebar runs none of their queries.
    return {
        "person": person,
        "space": getattr(request, "space", None),
        "sidebar_space": lambda: current_space(request, person),
        "sidebar": cache(lambda: _sidebar(request, person)),
        "jobs_have_stopped": jobs_have_stopped,
    }

from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.pages import PageRequest, page
from apps.core.days import day_of
from apps.core.links import public_url
from apps.scores.meaning import FEEDBACK
from apps.scores.reading import Wanted, read_scores
from apps.scores.report import Build, by_build, by_grade, totals_since
from apps.spaces.models import Space

PERIODS = {"7": _("Last 7 days"), "30": _("Last 30 days"), "90": _("Last 90 days")}
MOST_ROWS = 50
EXAMPLE = """curl {url}/v1/scores -H "Authorization: Bearer $NIADRA_API_KEY" -H "Idempotency-Key: vote-1" \\
  --json '{{"turn_id": "TURN_ID", "name": "feedback", "value": -1, "comment": "Wrong order"}}'"""
# The bars are stretched to the worst build, but not so far that a trifle looks large.
SHORTEST_SCALE_PERCENT = 10


@page(Action.READ_TURNS)
def scores(request: PageRequest, space: Space) -> HttpResponse:
    days = request.GET.get("days", "")
    days = days if days in PERIODS else "30"
    totals = totals_since(space, day_of(timezone.now()) - timedelta(days=int(days) - 1))
    names = by_grade(totals, "name")
    name = next((one for one in (request.GET.get("name"), FEEDBACK, *names) if one in names), None)
    context: dict[str, Any] = {"days": days, "periods": PERIODS, "names": list(names.items()), "name": name}
    if name:
        totals = totals.filter(grade__name=name)
        builds, sums = by_build(space, totals), names[name]
        wanted = Wanted(name=name, bad=True if sums.bad else None)
        context |= {
            "sums": sums,
            "labels": list(by_grade(totals.exclude(grade__label=""), "label").items())[:MOST_ROWS],
            "builds": _bars(name, _largest(builds), by_share=bool(sums.bad) or sums.mean is None),
            "builds_left_out": max(0, len(builds) - MOST_ROWS),
            "latest": read_scores(space, wanted, None, 10, actor=request.person.actor).items,
        }
    else:
        context["example"] = EXAMPLE.format(url=public_url(request))
    return render(request, "scores/page.html", context)


def _largest(builds: list[Build]) -> list[Build]:
    largest = {id(one) for one in sorted(builds, key=lambda one: -one.sums.scores)[:MOST_ROWS]}
    return [one for one in builds if id(one) in largest]


def _bars(name: str, builds: list[Build], *, by_share: bool) -> dict[str, Any]:
    """The bars show the share of bad scores or, for a name that has only values, their mean."""
    lengths = [one.sums.bad_percent if by_share else max(one.sums.mean or 0, 0) for one in builds]
    scale = max([*lengths, SHORTEST_SCALE_PERCENT if by_share else 0]) or 1
    rows = [
        {"build": one, "width": f"{100 * length / scale:.1f}%", **_described(name, one)}
        for one, length in zip(builds, lengths, strict=True)
    ]
    return {"rows": rows, "by_share": by_share}


def _described(name: str, build: Build) -> dict[str, Any]:
    if not (cohort := build.cohort):
        return {}
    pins = cohort.pins
    parts = [
        pins.get("model"),
        *(f"{prompt} {version}" for prompt, version in (pins.get("prompts") or {}).items()),
    ]
    return {
        "pins": " · ".join(filter(None, parts)),
        "query": urlencode({"score": name, "agent": cohort.agent, "build": cohort.build_hash}),
    }


urlpatterns = [path("s/<slug:space>/scores/", scores, name="scores")]

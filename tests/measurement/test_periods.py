"""The last hour and day, and days in the space's time zone."""

import html
import random
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import time_machine
from django.db.models import Sum

from apps.audit.actors import operator
from apps.console.overview.report import Report
from apps.console.overview.timeline import Timeline
from apps.measurement import settling
from apps.measurement.periods import Period
from apps.measurement.totals import Scope
from apps.measurement.zones import set_time_zone
from apps.turns.models import DailyTokens, DailyTotal, RecentTokens, RecentTotal
from tests.support.records import turn

OVERVIEW = "/s/acme-sandbox/overview/"


def send(world, moments, **members):
    records = [turn(started_at=moment.isoformat(), **members) for moment in moments]
    for start in range(0, len(records), 50):
        assert world.agent.send(*records[start : start + 50]).json()["errors"] == []
    return records


def report(world, period):
    space = world.space
    return Report(Scope(space, [world.source.id]), Timeline(period, space.zone), {}, None)


@pytest.mark.parametrize(
    ("zone", "today"),
    [
        ("Asia/Kathmandu", "2026-06-10"),
        ("America/St_Johns", "2026-11-03"),  # A half-hour offset, and a day of 25 hours.
        ("Europe/London", "2026-03-31"),  # Two of its midnights fall in one UTC day.
        ("America/Santiago", "2026-09-08"),  # It has a day with no midnight.
        ("Pacific/Kiritimati", "2026-06-10"),
    ],
)
def test_days_are_the_zones_whenever_it_was_set_and_whether_or_not_rows_are_settled(world, zone, today):
    now, dice = datetime.fromisoformat(f"{today}T13:00Z"), random.Random(1)
    midnights = [
        datetime.fromisoformat(today).replace(tzinfo=ZoneInfo(zone)) - timedelta(n) for n in range(4)
    ]
    moments = [one.astimezone(UTC) + timedelta(seconds=shift) for one in midnights for shift in (-1, 0)]
    moments += [now - timedelta(minutes=dice.randrange(5 * 1440)) for _ in range(22)]
    dice.shuffle(moments)
    by_day = Counter(moment.astimezone(ZoneInfo(zone)).date() for moment in moments)

    def check():
        shown = report(world, "7d")
        days = [edge.astimezone(ZoneInfo(zone)).date() for edge in shown.timeline.edges]
        assert {day: one.turns for day, one in zip(days, shown.steps, strict=False) if one.turns} == by_day
        assert [one.tokens_out or 0 for one in shown.steps] == [50 * one.turns for one in shown.steps]
        in_utc = DailyTotal.objects.values_list("day").annotate(Sum("turns"))
        assert dict(in_utc) == Counter(moment.date() for moment in moments)

    with time_machine.travel(now):
        set_time_zone(world.space, "America/Sao_Paulo", actor=operator())
        send(world, moments[:15])
        settling.settle_all()
        set_time_zone(world.space, zone, actor=operator())
        send(world, moments[15:])
        check()
        settling.settle_all()
        check()
        assert not DailyTotal.objects.filter(pending=True).exists()
    with time_machine.travel(now + timedelta(days=12)):
        settling.forget_old_slots()
        assert not (RecentTotal.objects.exists() or RecentTokens.objects.exists())
        set_time_zone(world.space, "UTC", actor=operator())
        assert report(world, "30d").whole.turns == len(moments)


def test_last_hour_and_day_and_each_point_leads_to_its_turns(world):
    now = datetime.now(UTC)
    voice = world.key("track", source=world.new_source("Voice", vendor="A & B"))
    voice.send(turn(flags=["error"]), turn())
    send(world, [now - timedelta(minutes=ago) for ago in (59, 66, 1439, 1500)], flags=["error"])
    settling.settle_all()
    send(world, [now])
    assert [report(world, period).whole.turns for period in ("1h", "24h", "7d")] == [2, 4, 5]

    pages = world.pages()

    def listed(url):
        return len(pages.get(html.unescape(url)).context["rows"])

    turns, errors = pages.get(OVERVIEW, {"period": "24h"}).context["panels"][:2]
    assert (listed(turns.url), listed(errors.url)) == (6, 4)
    assert sum(map(listed, re.findall(r'href="([^"]+)"', errors.chart.hovers))) == 4
    assert listed(pages.get(OVERVIEW, {"period": "1h", "vendor": "A & B"}).context["panels"][0].url) == 2
    steps = pages.get(OVERVIEW + "days/", {"period": "24h"}).context["rows"]
    assert sum(listed(row["url"]) for row in steps) == 6
    assert "/turns/" not in world.pages(world.person("analysis")).get(OVERVIEW).text


def test_turn_that_is_rewritten_after_it_was_settled_is_counted_once(world):
    [first] = send(world, [datetime.now(UTC)], fidelity="bronze")
    settling.settle_all()
    better = {"call_id": "m", "kind": "model", "name": "m2", "tokens": {"in": 7, "cached": 5, "out": 3}}
    world.agent.send(first | {"fidelity": "gold", "calls": [better], "blobs": {}, "latency_ms": 5000})
    for _ in range(2):
        for period in ("1h", "7d"):
            whole = report(world, period).whole
            assert (whole.turns, whole.mean_latency_ms, whole.tokens, list(whole.models)) == (
                1,
                5000,
                10,
                ["m2"],
            )
        settling.settle_all()
    assert [one.objects.count() for one in (DailyTotal, DailyTokens, RecentTotal, RecentTokens)] == [1] * 4


def test_models_past_the_limit_share_a_name_unless_they_have_a_price(world, monkeypatch):
    monkeypatch.setattr(settling, "MOST_NAMES", 3)
    for names in ([f"request-{number}" for number in range(9)], ["gpt-4.1"]):
        calls = [
            {"call_id": name, "kind": "model", "name": name, "tokens": {"in": 7, "out": 3}} for name in names
        ]
        world.agent.send(turn(calls=calls, blobs={}))
        settling.settle_all()
    today = datetime.now(UTC).date()
    [whole] = Scope(world.space, [world.source.id]).totals(Period.of_utc_days(today, today)).values()
    assert (len(whole.models), whole.tokens, whole.models["(other models)"].tokens) == (5, 100, 60)
    assert whole.models["gpt-4.1"].cost_usd


def test_time_zone_form_refuses_an_unknown_zone(world):
    pages = world.pages()
    assert pages.post(OVERVIEW + "time-zone/", {"time_zone": "../etc"}).status_code == 200
    assert world.space.time_zone == "UTC"

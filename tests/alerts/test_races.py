from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.db import connection
from django.db.models import Sum

from apps.alerts.watching import check_all
from apps.measurement.periods import floor_to
from apps.measurement.settling import settle_all
from apps.turns.models import DailyTotal, RecentTotal
from tests.support.records import turn
from tests.support.world import Api, World

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def together(*jobs):
    def run(job):
        try:
            job()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run, jobs))


def test_workers_beside_intake_count_each_turn_once_and_tell_once():
    world = World()
    world.configure("alerts", rules={"rule": {"kind": "errors", "threshold": 0, "window_minutes": 5}})

    def send():
        for _ in range(8):
            assert Api(world.agent.credential).send(turn(), turn(flags=["error"])).json()["accepted"] == 2

    def settle():
        for _ in range(8):
            settle_all()

    with time_machine.travel(floor_to(datetime.now(UTC)) + timedelta(seconds=340), tick=False) as clock:
        together(send, send, settle, settle, check_all, check_all)
        for _ in range(3):
            clock.shift(timedelta(minutes=5))
            together(settle_all, check_all, check_all, check_all)
    assert [table.objects.aggregate(all=Sum("turns"))["all"] for table in (DailyTotal, RecentTotal)] == [
        32,
        32,
    ]
    told = world.space.events.filter(type__startswith="alert.").order_by("sequence")
    assert [(event.type, event.data["count"]) for event in told] == [
        ("alert.started", 32),
        ("alert.ended", 32),
    ]

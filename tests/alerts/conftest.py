from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from apps.alerts.watching import check_all
from apps.measurement.periods import floor_to
from apps.measurement.settling import settle_all
from apps.problems.grouping import group_failures
from tests.support.records import turn
from tests.webhooks.conftest import certificate, receiver  # noqa: F401


class Scene:
    """A world whose clock stands 40 seconds into a slot, and moves only when it is told to."""

    def __init__(self, world, clock):
        self.world, self.clock = world, clock

    def watch(self, kind, **members):
        self.rule = {"kind": kind, "window_minutes": 5, **members}
        self.world.configure("alerts", rules={"rule": self.rule})
        check_all()

    def send(self, good=0, bad=0, *, agent=None, **members):
        records = [turn(flags=flags, **members) for flags in [[]] * good + [["error"]] * bad]
        assert (agent or self.world.agent).send(*records).json()["accepted"] == len(records)

    def wait(self, minutes=5):
        self.clock.shift(timedelta(minutes=minutes))

    def run(self, minutes=5):
        self.wait(minutes)
        group_failures()
        settle_all()
        check_all()

    @property
    def told(self):
        events = self.world.space.events.filter(type__startswith="alert.").order_by("sequence")
        return [event.data["outcome"] or "started" for event in events]


@pytest.fixture
def scene(world):
    with time_machine.travel(floor_to(datetime.now(UTC)) + timedelta(seconds=340), tick=False) as clock:
        yield Scene(world, clock)

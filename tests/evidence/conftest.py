from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.db import transaction

from apps.audit.actors import system
from apps.core.db.locks import lock_content
from apps.evidence.sealing import seal_all
from apps.turns.ingest.intake import prepare
from apps.turns.models import Turn
from apps.turns.records.frames import open_contents, open_frame
from apps.turns.storage.rewriting import Rewrite, rewrite_turns
from tests.support.records import turn


class History:
    """Moves the clock a day at a time, from noon tomorrow, and seals each day that ends."""

    def __init__(self, world, clock):
        self.world, self.clock = world, clock

    @property
    def today(self):
        return datetime.now(UTC).date()

    def keep(self, *turn_ids, **members):
        response = self.world.agent.send(
            *(turn(turn_id=name, flags=["error"], **members) for name in turn_ids)
        )
        assert response.json()["accepted"] == len(turn_ids)

    def end_day(self, days=1):
        ended = self.today
        self.clock.shift(timedelta(days=days))
        seal_all()
        return ended

    @transaction.atomic
    def rewrite(self, turn_id):
        space, row = self.world.space, Turn.objects.get(turn_id=turn_id)
        frame = open_frame(space.vault, turn_id, row.body.frame)
        frame.record.latency_ms += 1
        new = prepare(self.world.source, frame, open_contents(space.vault, turn_id, row.body.contents))
        lock_content(space.id, shared=True)
        rewrite_turns(space, [Rewrite(row, new)], cause="test", actor=system("test"))


@pytest.fixture
def make_history():
    noon = datetime.now(UTC).replace(hour=12, minute=0) + timedelta(days=1)
    with ExitStack() as stack:
        yield lambda world: History(world, stack.enter_context(time_machine.travel(noon)))


@pytest.fixture
def history(world, make_history):
    return make_history(world)

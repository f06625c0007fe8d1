import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.actors import operator
from apps.measurement.turn_costs import costs_of_turns
from apps.turns.models import Turn
from apps.turns.queries import export
from apps.turns.queries.search import TurnFilter
from tests.support.privacy import Officer
from tests.support.records import turn


def lines(world, form="jsonl"):
    return export.export_turns(world.space, TurnFilter(), form, costs_of_turns, actor=operator())


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_more_turns_take_no_more_queries(world, form):
    counts = []
    for size in (2, 40):
        world.agent.send(*(turn(agent={"name": f"agent-{n}"}) for n in range(size)))
        with CaptureQueriesContext(connection) as queries:
            list(lines(world, form))
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_large_bodies_are_read_one_by_one_and_as_they_are_by_then(world, monkeypatch):
    monkeypatch.setattr(export, "_BYTES_IN_MEMORY", 1)
    world.agent.send(*(turn(turn_id=name, conversation_id=name) for name in ("withheld", "erased", "first")))
    sending = lines(world)
    assert json.loads(next(sending))["blobs"]["b:1"]["content"] == {"order": "1042"}

    Officer(world).forget(conversation_id="erased")
    Turn.objects.filter(turn_id="withheld").update(awaits_second_pass=True)
    [last] = map(json.loads, sending)
    assert last["turn_id"] == "withheld"
    assert "content" not in last["blobs"]["b:1"]

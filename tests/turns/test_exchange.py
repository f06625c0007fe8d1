from datetime import UTC, datetime, timedelta

import pytest

from apps.audit.actors import operator
from apps.core.damage import Damage
from apps.turns.queries.reading import read_turn
from apps.turns.queries.timeline import exchange_of
from tests.support.records import message, turn

START = datetime.now(UTC) - timedelta(hours=1)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def exchange(world, *event_keys):
    world.agent.send(turn(turn_id="t", started_at=at(0), ended_at=at(20), output={"event_keys": event_keys}))
    opened = read_turn(world.space, "t", actor=operator())
    return [item.content.text for item in exchange_of(world.space, opened, Damage())]


@pytest.mark.parametrize(("keys", "replies"), [((), []), (("reply", "never sent"), ["reply"])])
def test_it_has_the_unanswered_messages_and_the_reply(world, keys, replies):
    world.agent.send_events(
        message("answered", occurred_at=at(-9)),
        message("earlier reply", role="ai_agent", occurred_at=at(-8)),
        message("question", occurred_at=at(-1)),
        message("reply", role="ai_agent", occurred_at=at(21), idempotency_key="reply"),
        message("next question", occurred_at=at(30)),
    )
    assert exchange(world, *keys) == ["question", *replies]


def test_a_reply_is_not_crowded_out_by_later_messages(world):
    world.agent.send_events(
        message("reply", role="ai_agent", occurred_at=at(1), idempotency_key="reply"),
        *(message(f"line {n}", occurred_at=at(n)) for n in range(2, 12)),
    )
    assert exchange(world, "reply", "never sent") == ["reply", *(f"line {n}" for n in range(7, 12))]


def test_turn_made_from_spans_has_the_answer_that_was_sent_while_it_ran(world):
    world.agent.send_events(
        message("earlier reply", role="ai_agent", occurred_at=at(-8)),
        message("question", occurred_at=at(0)),
        message("reply", role="ai_agent", occurred_at=at(20)),
        message("later reply", role="ai_agent", occurred_at=at(30)),
    )
    world.agent.send(turn(turn_id="t", fidelity="bronze", started_at=at(0), ended_at=at(20)))
    said = exchange_of(world.space, read_turn(world.space, "t", actor=operator()), Damage())
    assert [item.content.text for item in said] == ["question", "reply"]

import re

import pytest
from django.db import connection

from tests.replay.support import case_of, report
from tests.support.records import message, turn

WALKS_THE_SPACE = re.compile(
    r"SCAN (turns_turn|conversations_message)\b|(turn|message).*\(space_id=\?(?! AND (parent_)?turn_id=)"
)


@pytest.mark.sqlite
def test_sqlite_finds_a_scenarios_turns_and_messages_by_key(world):
    world.agent.send_events(message("Hi", conversation_id="alias", conversation_aliases=["conversation-1"]))
    world.agent.send(turn(), turn())
    queries = []

    def note(execute, sql, params, many, context):
        queries.append((sql, next(iter(params)) if many else params))
        return execute(sql, params, many, context)

    with connection.execute_wrapper(note):
        scenario = world.agent.post("/v1/scenarios/from-report", {"conversation_id": "conversation-1"}).json()
        assert case_of(world, scenario["turn_ids"][0], scenario_id=scenario["scenario_id"]).status_code == 200
        assert report(world, scenario).status_code == 201

    with connection.cursor() as cursor:
        steps = [
            step
            for sql, params in queries
            if sql.startswith(("SELECT", "UPDATE"))
            for *_ids, step in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", params).fetchall()
        ]
    assert any("message_by_conversation" in step for step in steps)
    assert list(filter(WALKS_THE_SPACE.search, steps)) == []

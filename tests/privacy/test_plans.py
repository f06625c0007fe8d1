import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.conversations.models import HandleLink
from tests.support.privacy import CUSTOMER
from tests.support.records import message, turn


@pytest.mark.postgresql
def test_postgresql_has_an_index_for_all_that_erasing_a_conversation_reads(world, officer):
    world.agent.send(turn())
    world.agent.send_events(message())
    officer.hold(conversation_id="other")
    with CaptureQueriesContext(connection) as queries:
        assert officer.forget(conversation_id="conversation-1")["erased"]["turns"] == 1

    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        for query in queries:
            if query["sql"].startswith(("SELECT", "UPDATE", "DELETE")):
                plan = "\n".join(step for (step,) in cursor.execute(f"EXPLAIN {query['sql']}").fetchall())
                scanned = re.search("Seq Scan on (turns_turn|conversations_(message|handlelink))", plan)
                assert not scanned, query["sql"]


def test_erasing_a_task_takes_no_more_queries_for_more_conversations(world, officer):
    counts = []
    for size in (2, 12):
        task = {"task_id": f"task-{size}"}
        world.agent.send_events(
            *(message(conversation_id=f"{size}-{n}", handles=[CUSTOMER], **task) for n in range(size))
        )
        with CaptureQueriesContext(connection) as queries:
            assert officer.forget(**task)["erased"]["handles"] == size + 1
        counts.append(len(queries))
    assert counts[1] <= counts[0]
    assert not HandleLink.objects.exists()

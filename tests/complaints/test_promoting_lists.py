import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.audit.selectors import as_checkable
from apps.complaints import promotions
from apps.complaints.id_lists import Listed
from apps.conversations.selectors import conversation_key, task_key
from apps.turns.models import Promotion
from tests.support.records import message, turn


def promote(space, entries):
    shown = {key_of(space, entry.text) for entry in entries for key_of in (conversation_key, task_key)}
    return promotions.promote_list(space, entries, shown, promotions.Grounds("complaint"), actor=operator())


@pytest.mark.parametrize("at_once", [1, 2, 50])
def test_a_list_is_promoted_as_if_row_by_row(world, monkeypatch, at_once):
    monkeypatch.setattr(promotions, "CONVERSATIONS_AT_ONCE", at_once)
    world.agent.send(
        turn(turn_id="a1", conversation_id="a", task_id="task"),
        turn(turn_id="a2", conversation_id="a", flags=["error"]),
        turn(turn_id="b1", conversation_id="b", task_id="task"),
        turn(conversation_id="unlisted"),
    )
    world.agent.send_events(message(conversation_id="no turns"))
    texts = ["a", "missing", "task", "no turns", "a"]

    outcomes = promote(world.space, [Listed(text, f"T{n}") for n, text in enumerate(texts)])
    counts = [one.result and (one.result.promoted, one.result.already_kept) for one in outcomes]
    assert counts == [(1, 1), None, (1, 1), (0, 0), (0, 2)]
    rows = sorted((row.ticket, row.turns, row.renewed) for row in Promotion.objects.all())
    assert rows == [("T0", 2, True), ("T2", 2, False), ("T3", 0, False), ("T4", 2, False)]
    receipts = as_checkable(Receipt.objects.filter(action="turns.promoted").order_by("seq"))
    assert [(one["note"]["text"], one["item_ids"]) for one in receipts] == [
        ("[T0]", ["a1", "a2"]),
        ("[T2]", ["a1", "b1"]),
        ("[T3]", []),
        ("[T4]", ["a1", "a2"]),
    ]
    assert world.space.turns.filter(kept_at=None).count() == 1
    call_command("verify")


def test_a_longer_list_takes_no_more_queries(world):
    counts = []
    for size in (2, 20):
        entries = [Listed(f"{size}-{n}", "T1") for n in range(size)]
        world.agent.send(*(turn(conversation_id=entry.text) for entry in entries))
        with CaptureQueriesContext(connection) as queries:
            promote(world.space, entries)
        counts.append(len(queries))
    assert counts[0] == counts[1]

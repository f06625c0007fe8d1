import os
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.audit.actors import operator
from apps.audit.models import Receipt, ReceiptNote
from apps.conversations.models import Alias, Conversation, HandleLink, Message
from apps.conversations.selectors import conversation_key
from apps.core.db import bulk
from apps.privacy import batches, retention_status, sweep
from apps.turns.models import Promotion, Turn, TurnBody
from apps.turns.storage.keeping import promote
from tests.support.privacy import after, ids, stored_turn_ids
from tests.support.records import message, turn


class Stopped(BaseException):
    pass


def fill(world, count, conversation_id):
    """Copies of one turn, ten days old."""
    world.agent.send(record := turn(conversation_id=conversation_id))
    first = Turn.objects.filter(turn_id=record["turn_id"])
    first.update(arrived_at=timezone.now() - timedelta(days=10))
    row = first.values().get()
    del row["id"]
    bulk.insert_new(Turn, [row | {"turn_id": uuid4().hex} for _ in range(count - 1)])


def before_each_batch(monkeypatch, act):
    """Between the search for candidates and the lock."""
    locked_batch, calls = sweep.locked_batch, []

    def acting(space_id):
        calls.append(space_id)
        act(len(calls))
        return locked_batch(space_id)

    monkeypatch.setattr(sweep, "locked_batch", acting)


def test_sweep_stopped_halfway_shows_its_backlog_resumes_and_spares_what_was_held(
    world, officer, monkeypatch
):
    total = 100_000 if os.environ.get("CI") else 12_000
    fill(world, total - 2000, "many")
    fill(world, 2000, "disputed")

    def stop_halfway(number):
        if number == total // 2 // batches.BATCH + 1:
            raise Stopped

    before_each_batch(monkeypatch, stop_halfway)
    with suppress(Stopped):
        sweep.sweep(world.space, actor=operator())
    state = officer.api.get("/v1/retention").json()
    assert (state["backlog"], state["late"]) == ({"count": retention_status.MOST_COUNTED, "more": True}, True)
    assert (
        f"{total // 2:,} of {total:,} expired turns deleted."
        in world.pages().get("/s/acme-sandbox/retention/").text
    )

    officer.hold(conversation_id="disputed")
    assert sweep.sweep(world.space, actor=operator())["turns"] == total // 2 - 2000
    state = officer.api.get("/v1/retention").json()
    assert (state["backlog"]["count"], state["held_turns"]["count"], state["late"]) == (0, 2000, False)
    assert state["last_sweep"]["finished_at"]
    assert Turn.objects.count() == 2000


def test_hold_or_longer_retention_after_the_search_still_wins(world, officer, monkeypatch):
    held, kept = turn(), turn(conversation_id="kept", flags=["error"])
    world.agent.send(held, kept, turn(conversation_id="other"))
    acts = {
        1: lambda: officer.hold(conversation_id="conversation-1"),
        2: lambda: world.configure("recording", kept_days=60),
    }
    before_each_batch(monkeypatch, lambda number: acts.get(number, list)())
    with after(days=40):
        sweep.sweep(world.space, actor=operator())
    assert stored_turn_ids() == ids(held, kept)


def test_conversation_that_gets_a_turn_after_the_search_stays(world, monkeypatch):
    world.agent.send(turn())
    before_each_batch(monkeypatch, lambda number: number == 2 and world.agent.send(turn()))
    with after(days=8):
        sweep.sweep(world.space, actor=operator())
    assert (Turn.objects.count(), Conversation.objects.count()) == (1, 1)


def test_nothing_to_delete_takes_no_lock(world, officer, monkeypatch):
    fill(world, 50, "held")
    officer.hold(conversation_id="held")
    before_each_batch(monkeypatch, lambda number: pytest.fail("intake had to wait"))
    assert sweep.sweep(world.space, actor=operator()).total() == 0


def test_candidates_pass_each_row_once_even_when_none_is_deleted(world, monkeypatch):
    monkeypatch.setattr(batches, "BATCHES_AT_ONCE", 2)
    fill(world, 7, "equal-times")
    fill(world, 3, "other")
    with CaptureQueriesContext(connection) as queries:
        found = list(batches.candidates(Turn.objects.all(), "arrived_at", 3))
    assert [row for batch in found for row in batch] == sorted(Turn.objects.values_list("id", flat=True))
    assert (list(map(len, found)), len(queries)) == ([3, 3, 3, 1], 2)


def test_nothing_of_a_conversation_outlives_its_last_turn(world):
    world.agent.send(turn(task_id="t"), turn(conversation_id="ticket"))
    world.agent.send_events(message(task_id="t", conversation_aliases=["ticket"]))
    key = conversation_key(world.space, "conversation-1")
    promote(world.space, conversation_key=key, reason="complaint", note="canary", actor=operator())
    with after(days=31):
        sweep.sweep_all(actor=operator())
    for model in (Turn, TurnBody, Message, HandleLink, Alias, Promotion, Conversation):
        assert not model.objects.exists()
    assert not [note for note in ReceiptNote.objects.all() if "canary" in note.text]


def test_alias_keeps_the_links_of_a_conversation_whose_messages_have_expired(world):
    world.agent.send_events(message(conversation_aliases=["ticket"]))
    with after(days=5):
        world.agent.send(turn(conversation_id="ticket"))
    with after(days=8):
        sweep.sweep_all(actor=operator())
    assert (Message.objects.count(), HandleLink.objects.count(), Alias.objects.count()) == (0, 1, 1)


def test_retention_status_counts_what_is_due_by_tier(world, officer):
    world.agent.send(turn(), turn(conversation_id="kept", flags=["error"]), turn(conversation_id="held"))
    officer.hold(conversation_id="held")

    def counts(days):
        with after(days=days):
            state = officer.api.get("/v1/retention").json()
        return [
            state[name]["count"] for name in ("backlog", "due_in_a_day", "kept_due_in_a_week", "held_turns")
        ]

    assert [counts(days) for days in (1, 6.5, 24, 29.5)] == [
        [0, 0, 0, 1],
        [0, 1, 0, 1],
        [1, 0, 1, 1],
        [1, 1, 1, 1],
    ]


def test_each_batch_leaves_one_receipt_that_names_who_swept(world):
    world.agent.send(turn())
    world.agent.send_events(message())
    last = Receipt.objects.filter(chain_id=world.space.id).latest("seq").seq
    with after(days=8):
        sweep.sweep(world.space, actor=operator())
    receipts = Receipt.objects.filter(chain_id=world.space.id, seq__gt=last).order_by("seq")
    assert [(one.action, one.target, one.detail["deleted"]) for one in receipts] == [
        ("turns.deleted", "turns", "1"),
        ("retention.swept", "messages", "1"),
        ("retention.swept", "conversations", "1"),
    ]
    assert {one.actor_kind for one in receipts} == {operator().kind}

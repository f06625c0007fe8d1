from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.models import Conversation, HandleLink, Message
from apps.privacy.sweep import sweep_all
from apps.turns.models import DailyTotal, IndexEntry, Promotion, Turn, TurnBody
from tests.support.records import message, turn


def days_later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=days))


def status(world, record):
    return world.agent.get(f"/v1/turns/{record['turn_id']}").status_code


def promote(world, **body):
    return world.agent.post("/v1/turns/promote", {"reason": "complaint", **body}).json()


def test_expired_turn_is_unreadable_at_once_and_only_totals_outlive_the_sweep(world):
    record = turn()
    world.agent.send(record)
    world.agent.send_events(message())
    with days_later(6.9):
        sweep_all(actor=operator())
        assert status(world, record) == 200
        assert Message.objects.exists()
    with days_later(7.1):
        assert status(world, record) == 404
        assert promote(world, turn_ids=[record["turn_id"]])["not_found"] == 1
        sweep_all(actor=operator())
    for model in (Turn, TurnBody, Message, HandleLink, Conversation):
        assert not model.objects.exists()
    assert DailyTotal.objects.get().turns == 1


@pytest.mark.parametrize(
    ("change", "tier"),
    [
        ({"flags": ["handoff"]}, "kept"),
        ({"completeness": "incomplete"}, "kept"),
        ({"calls": [{"call_id": "k", "kind": "tool", "status": "timeout"}]}, "kept"),
        ({"flags": ["truncated", "guard_budget_exceeded"]}, "short"),
    ],
)
def test_flags_decide_the_tier_and_the_feed(world, change, tier):
    world.agent.send(turn(**change))
    assert Turn.objects.get().tier == tier
    types = [event["type"] for event in world.agent.get("/v1/notifications").json()["items"]]
    assert types.count("turn.flagged") == (tier == "kept")


def test_sample_keeps_whole_conversations(world):
    world.configure("recording", sample_rate=0.5)
    for _ in range(2):
        world.agent.send(*(turn(conversation_id=f"c{n}") for n in range(50)))
    kept = set(Turn.objects.filter(kept_at__isnull=False).values_list("conversation_id", flat=True))
    assert 5 < len(kept) < 45
    assert Turn.objects.filter(kept_at__isnull=False).count() == 2 * len(kept)


def test_promotion_keeps_turns_and_messages_and_restarts_the_clock(world):
    plain, flagged, other = turn(), turn(flags=["error"]), turn(conversation_id="other")
    world.agent.send(plain, flagged, other)
    world.agent.send_events(message())
    first_kept_at = Turn.objects.get(turn_id=flagged["turn_id"]).kept_at
    with days_later(5):
        assert promote(world, conversation_id="conversation-1") == {
            "promoted": 1,
            "already_kept": 1,
            "not_found": 0,
        }
    assert Turn.objects.get(turn_id=flagged["turn_id"]).kept_at == first_kept_at
    assert Receipt.objects.filter(action="turns.promoted").count() == 1
    with days_later(34):
        sweep_all(actor=operator())
        assert [status(world, record) for record in (plain, flagged, other)] == [200, 200, 404]
        assert Message.objects.exists()
    with days_later(36):
        sweep_all(actor=operator())
    assert not (Turn.objects.exists() or Message.objects.exists() or IndexEntry.objects.exists())


def test_promotion_finds_a_conversation_by_its_alias(world):
    world.agent.send(turn())
    world.agent.send_events(message(conversation_aliases=["ticket-9"]))
    assert promote(world, conversation_id="ticket-9")["promoted"] == 1


def test_promotions_through_the_api_are_listed_by_conversation(world):
    named = [turn(conversation_id="a"), turn(conversation_id="a"), turn(conversation_id="b")]
    world.agent.send(*named, turn(), turn(conversation_id="b"))
    world.agent.send_events(message(conversation_id="only-messages"))
    promote(world, conversation_id="conversation-1", turn_ids=[record["turn_id"] for record in named])
    promote(world, conversation_id="only-messages")
    promote(world, conversation_id="never-recorded")
    listed = sorted(Promotion.objects.values_list("whole", "turns"))
    assert listed == [(False, 1), (False, 2), (True, 0), (True, 1)]


def test_promotion_needs_an_idempotency_key_and_repeats_its_answer(world):
    world.agent.send(turn())
    body = {"reason": "review", "conversation_id": "conversation-1"}
    assert world.agent.request("POST", "/v1/turns/promote", body).status_code == 422
    answers = [world.agent.post("/v1/turns/promote", body, Idempotency_Key="k").json() for _ in range(2)]
    assert [answer["promoted"] for answer in answers] == [1, 1]
    assert (
        world.agent.post("/v1/turns/promote", body | {"reason": "other"}, Idempotency_Key="k").status_code
        == 409
    )


def test_shorter_retention_applies_to_existing_turns(world):
    record = turn(flags=["error"])
    world.agent.send(record)
    with days_later(10):
        assert status(world, record) == 200
        world.configure("recording", kept_days=9)
        assert status(world, record) == 404


def test_search_pages_newest_first_through_equal_times(world):
    moment = datetime.now(UTC)
    records = [
        turn(started_at=(moment - timedelta(seconds=n // 2)).isoformat(), flags=["error"]) for n in range(7)
    ]
    world.agent.send(*records, turn())
    found, cursor = [], None
    for _ in range(3):
        page = world.agent.post("/v1/turns/search", {"limit": 3, "cursor": cursor}).json()
        found, cursor = found + page["items"], page["next_cursor"]
    assert cursor is None
    assert sorted(item["turn_id"] for item in found) == sorted(record["turn_id"] for record in records)
    times = [datetime.fromisoformat(item["started_at"]) for item in found]
    assert times == sorted(times, reverse=True)
    assert len(world.agent.post("/v1/turns/search", {"tier": "any"}).json()["items"]) == 8
    assert world.agent.post("/v1/turns/search", {"cursor": "nonsense"}).status_code == 422
    assert world.agent.post("/v1/turns/search", {"agent": "a\0b"}).status_code == 422

"""`complaint_days`: a complaint outlives `kept_days`, with its messages and its evidence."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from apps.audit.actors import operator
from apps.complaints import promotions
from apps.complaints.summaries import summarise
from apps.conversations.models import Conversation, Message
from apps.conversations.selectors import conversation_key
from apps.core.errors import Invalid
from apps.evidence.verification.days import verify_day
from apps.privacy.sweep import sweep_all
from apps.turns.models import Turn
from apps.turns.queries.timeline import read_conversation
from apps.turns.storage.macs import is_authentic, update_turns
from tests.approvals.test_consequences import forecast
from tests.scores.support import given, listed
from tests.support.evidence import case_file, failures_of
from tests.support.privacy import Officer, after, stored_turn_ids
from tests.support.records import message, turn

FIVE_YEARS = 1825


def talk(world, name):
    world.agent.send(turn(turn_id=name, conversation_id=name))
    world.agent.send_events(message(conversation_id=name))


def promote(world, reason="complaint", **target):
    assert world.agent.post("/v1/turns/promote", {"reason": reason, **target}).status_code == 200


def left_after(days):
    with after(days=days):
        sweep_all(actor=operator())
    return stored_turn_ids(), Message.objects.count()


def test_only_complaints_stay_for_complaint_days(world):
    world.configure("recording", complaint_days=FIVE_YEARS)
    for name in ("complaint", "review", "one-turn"):
        talk(world, name)
    world.agent.send_events(message(conversation_id="no-turns"))
    promote(world, conversation_id="complaint")
    promote(world, conversation_id="no-turns")
    promote(world, turn_ids=["one-turn"])
    for name in ("complaint", "review"):
        promote(world, "review", conversation_id=name)

    space, end = world.space, timezone.now() + timedelta(days=FIVE_YEARS)
    keys = [conversation_key(space, name) for name in ("complaint", "no-turns")]
    said = [summary.expires_at for summary in summarise(space, keys).values()]
    said += [read_conversation(space, key, actor=operator()).summary.last_loss_at for key in keys]
    assert len(said) == 4 and all(abs(moment - end) < timedelta(minutes=1) for moment in said)
    assert world.agent.get("/v1/turns/complaint").json()["kept_until"].startswith(str(end.year))

    with after(days=25):
        assert [one.conversation_id for one in promotions.expiring(space)] == [
            conversation_key(space, "review")
        ]
    assert left_after(31) == left_after(FIVE_YEARS - 1) == ({"complaint", "one-turn"}, 3)
    with after(days=FIVE_YEARS - 3):
        assert promotions.expiring(space).count() == 3
        status = world.key("admin").get("/v1/retention").json()
        assert (status["complaint_days"], status["kept_due_in_a_week"]["count"]) == (FIVE_YEARS, 2)
        assert status["backlog"]["count"] == 0
    with after(days=FIVE_YEARS + 1):
        assert world.agent.get("/v1/turns/complaint").status_code == 404
    assert left_after(FIVE_YEARS + 1) == (set(), 0)


def test_by_default_a_complaint_follows_kept_days(world):
    talk(world, "complaint")
    promote(world, conversation_id="complaint")
    world.configure("recording", kept_days=10)
    assert left_after(9) == ({"complaint"}, 1)
    assert left_after(11) == (set(), 0)


def test_later_turns_join_a_complaint_only_for_kept_days_and_the_desk_says_how_long(world):
    world.configure("recording", complaint_days=400)
    talk(world, "conversation-1")
    pages, desk = (
        world.pages(),
        f"/s/acme-sandbox/complaints/{conversation_key(world.space, 'conversation-1')}/",
    )
    assert "Keep for 30 days, or 400 as a complaint" in pages.get(desk).text
    assert (
        "Kept for 400 days"
        in pages.post(desk, {"reason": "complaint", "keep_later_turns": "on"}, follow=True).text
    )
    with after(days=20):
        world.agent.send(turn(turn_id="later"), turn(turn_id="flagged", flags=["handoff"]))
    with after(days=31):
        world.agent.send(turn(turn_id="too-late"))
    assert all(is_authentic(row) for row in Turn.objects.values())
    assert left_after(100)[0] == {"conversation-1", "later", "flagged"}


def test_a_complaint_still_verifies_past_90_days_and_can_be_erased(world, history):
    world.configure("recording", complaint_days=FIVE_YEARS)
    talk(world, "conversation-1")
    history.keep("flagged", conversation_id="another")
    promote(world, conversation_id="conversation-1")
    day = history.end_day()
    history.clock.shift(timedelta(days=1500))
    sweep_all(actor=operator())
    assert (stored_turn_ids(), Message.objects.count()) == ({"conversation-1"}, 1)
    assert verify_day(world.space.id, day).breaks == []
    assert failures_of(case_file(world)) == []

    assert Officer(world).forget(conversation_id="conversation-1")["status"] == "completed"
    assert (stored_turn_ids(), Message.objects.count()) == (set(), 0)
    assert not Conversation.objects.exclude(complaint_at=None).exists()


def test_the_diff_is_sensitive_and_counts_what_it_keeps_or_deletes(world):
    talk(world, "complaint")
    promote(world, conversation_id="complaint")
    world.agent.send(turn(flags=["error"]))
    world.agent.send_events(message())
    proposal, found = forecast(world, complaint_days=365)
    assert (proposal.json()["sensitive"], found["turns_kept_longer"], found["messages_kept_longer"]) == (
        True,
        1,
        1,
    )
    world.configure("recording", complaint_days=365)
    assert forecast(world, kept_days=60)[1]["turns_kept_longer"] == 1
    left_after(40)
    with after(days=40):
        proposal, found = forecast(world, complaint_days=None)
    assert (proposal.json()["sensitive"], found["turns_deleted"], found["messages_deleted"]) == (True, 1, 1)


@pytest.mark.parametrize("days", [29, FIVE_YEARS + 1])
def test_complaint_days_are_from_kept_days_to_five_years(world, days):
    with pytest.raises(Invalid, match="complaint_days"):
        world.configure("recording", complaint_days=days)


def test_an_upgrade_finds_the_complaints_that_are_stored_and_signs_no_altered_row(world):
    for name in ("complaint", "review", "altered"):
        talk(world, name)
        promote(world, "review" if name == "review" else "complaint", conversation_id=name)
    update_turns(Turn.objects.all(), complaint_at=None)
    Conversation.objects.update(complaint_at=None)
    Turn.objects.filter(turn_id="altered").update(latency_ms=1)

    import_module("apps.turns.migrations.0011_complaint_days").mark_complaints(apps, None)
    found = {row["turn_id"]: (bool(row["complaint_at"]), is_authentic(row)) for row in Turn.objects.values()}
    assert found == {"complaint": (True, True), "review": (False, True), "altered": (True, False)}
    assert Conversation.objects.exclude(complaint_at=None).count() == 2


def test_a_complaint_keeps_its_scores_and_the_part_of_its_run_that_arrived_later(world):
    world.configure("recording", complaint_days=400)
    world.agent.send(inner := turn(turn_id="inner", agent={"name": "sub", "parent_turn_id": "outer"}))
    given(world.agent, inner, value=-1, comment="About the turn")
    given(world.agent, "conversation-1", "tone", value=0, comment="About it all")
    promote(world, turn_ids=["inner"])
    world.agent.send(turn(turn_id="outer"))
    left_after(1)
    assert left_after(399)[0] == {"inner", "outer"}
    with after(days=399):
        assert [one["comment"] for one in listed(world)] == ["About it all", "About the turn"]
    assert left_after(402)[0] == set()

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from apps.audit.actors import operator
from apps.conversations.selectors import conversation_key, task_key
from apps.privacy.holds import place_hold, release_hold
from apps.privacy.targets import Target
from apps.turns.models import Turn
from tests.support.records import message, turn

KEEP = "/s/acme-sandbox/turns/-/keep/"
HELD = "The release of its legal hold"


@pytest.fixture
def key(world):
    return conversation_key(world.space, "conversation-1")


def url_of(key):
    return f"/s/acme-sandbox/conversations/{key}/"


def days_later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=days))


def test_it_is_held_until_the_last_hold_goes_and_only_security_reads_why(world, key):
    world.agent.send(turn())
    first, second = (
        place_hold(world.space, Target("conversation", key), reason=reason, actor=operator())
        for reason in ("First dispute", "Second dispute")
    )
    release_hold(world.space, first.id, reason="Settled", actor=operator())
    security = world.pages(world.person("security"))
    page = security.get(url_of(key)).text
    assert HELD in page and "Second dispute" in page
    assert "First dispute" not in page and "First expires" not in page
    page = world.pages(world.person("integration")).get(url_of(key)).text
    assert HELD in page and "Second dispute" not in page
    release_hold(world.space, second.id, reason="Settled", actor=operator())
    assert "Last expires" in security.get(url_of(key)).text


def test_turns_that_a_held_task_keeps_have_no_expiry(world, key):
    world.agent.send(turn(task_id="task-1"))
    place_hold(world.space, Target("task", task_key(world.space, "task-1")), reason="Case", actor=operator())
    with days_later(9):
        world.agent.send(turn())
        page = world.pages().get(url_of(key))
        summary = page.context["summary"]
        assert (summary.turns, summary.short_turns) == (2, 1)
        assert summary.first_loss_at > datetime.now(UTC)
    assert HELD in page.text and "Last expires" not in page.text


def test_its_cost_adds_estimates_to_reports_and_says_what_is_missing(world, key):
    world.configure("measurement", prices={"m1": {"input": 10, "cached": 1, "output": 20}})
    world.agent.send(turn(), turn(), turn(cost={"usd": 0.01}))
    pages = world.pages()
    assert "≈ $0.0158 <small>estimate<" in pages.get(url_of(key)).text
    world.agent.send(turn(calls=[{"call_id": "m", "kind": "model"}], blobs={}))
    assert "≥ $0.0158 <small>estimate, partly unknown<" in pages.get(url_of(key)).text


def test_keep_takes_the_whole_conversation_and_its_later_turns(world, key):
    world.agent.send(turn(), turn(), turn(turn_id="other", conversation_id="other"))
    typed = {"conversation": key, "purpose": "review", "later_turns": "on", "next": url_of(key)}
    page = world.pages().post(KEEP, typed, follow=True).text
    assert "2 turns are kept for 30 days" in page and "Kept too" in page
    world.agent.send(turn())
    assert [row.turn_id for row in Turn.objects.filter(kept_at=None)] == ["other"]


def test_keep_does_not_claim_a_conversation_that_has_gone(world, key):
    world.agent.send_events(message())
    with days_later(8):
        page = world.pages().post(KEEP, {"conversation": key, "purpose": "review"}, follow=True)
    assert page.status_code == 404
    assert "has expired" in page.text and "are kept for" not in page.text

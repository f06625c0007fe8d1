"""A comment is a customer's text."""

import pytest

from apps.audit.actors import operator
from apps.privacy.drops import run_drops
from apps.privacy.sweep import sweep_all
from apps.scores.models import Comment, Grade, Score
from tests.privacy.test_packages import conversations_in, export, files_of, is_gone
from tests.scores.support import given, listed, run_jobs
from tests.support.privacy import CUSTOMER, SOMEONE_ELSE, Officer, after, ago
from tests.support.records import PHONE, message, turn

OUTCOME = {"idempotency_key": "k", "action": "conversation_outcome", "subject": CUSTOMER, "value": "sold"}


def comments():
    """All that are stored, readable or not."""
    return sorted(
        one.score.space.vault.decrypt(one.payload, Comment.place_of(one.pk)).decode()
        for one in Comment.objects.all()
    )


@pytest.fixture
def scored(world):
    """A customer's conversation, with a score of its own and one on its turn."""
    world.agent.send(sent := turn())
    world.agent.send_events(message())
    given(world.agent, sent, value=1, comment="About the turn")
    given(world.agent, "conversation-1", value=1, comment="About the conversation")
    return sent


def test_comment_opens_only_with_its_spaces_key_and_in_its_own_row(world, scored):
    assert comments() == ["About the conversation", "About the turn"]
    of_turn, of_conversation = Comment.objects.order_by("score__created_at")
    assert b"About" not in bytes(of_turn.payload)
    Comment.objects.filter(pk=of_turn.pk).update(payload=of_conversation.payload)
    whole, moved = (one["comment"] for one in listed(world))
    assert whole == "About the conversation" and "cannot be read" in moved


def test_score_that_came_before_its_conversation_is_erased_by_that_id(world):
    given(world.agent, "not-yet", value=-1, comment="Too slow")
    assert Officer(world).forget(conversation_id="not-yet")["status"] == "completed"
    assert not Score.objects.exists()


def test_comment_follows_the_mode_of_its_sender_and_of_what_it_judges(world):
    quiet = world.new_source()
    world.configure("recording", sources=[{"source_id": str(quiet.id), "content_mode": "hash_only"}])
    quiet_key, late = world.key("track", source=quiet), turn(mode="hash_only", conversation_id="quiet")
    world.agent.send(sent := turn())
    given(quiet_key, sent, value=1, comment="From a source that keeps no text")
    given(world.agent, late, value=1, comment="Quotes a turn that keeps no text")
    assert [one["comment"] for one in listed(world)] == [None, None]
    quiet_key.send(late)
    run_jobs()
    given(world.api(), "quiet", value=1, comment="Quotes such a conversation")
    assert len(listed(world)) == 3 and comments() == []


def test_erasure_takes_scores_even_early_ones_and_they_cannot_be_sent_again(world, scored):
    given(world.agent, early := turn(), value=1, comment="Before its turn")
    world.agent.send(early)
    world.agent.post("/v1/feedback", OUTCOME | {"conversation_id": "only-an-outcome", "reason": "Happy"})
    assert len(comments()) == 4
    assert Officer(world).forget(handle=CUSTOMER)["status"] == "completed"
    assert not Score.objects.exists()

    answers = [given(world.agent, of, value=-1, comment="Again") for of in (scored, "conversation-1")]
    assert [answer["status"] for answer in answers] == ["discarded"] * 2
    world.agent.post("/v1/feedback", OUTCOME | {"conversation_id": "only-an-outcome", "reason": "Happy"})
    assert not Score.objects.exists() and comments() == []


def test_erased_handle_leaves_other_peoples_comments_and_labels(world):
    world.agent.send(free := turn(conversation_id="free"), held := turn(conversation_id="held"))
    for sent in free, held:
        given(world.agent, sent, label=PHONE, comment=f"Call {PHONE}")
    world.agent.send_events(message(conversation_id="free", handles=[SOMEONE_ELSE]))
    officer = Officer(world)
    hold, package = officer.hold(conversation_id="held"), export(officer, SOMEONE_ELSE)
    erasure = officer.forget(handle=CUSTOMER)
    assert is_gone(package)
    assert sorted(PHONE in text for text in comments()) == [False, True]
    assert PHONE not in Grade.objects.get().label
    officer.release(hold)
    officer.follow(erasure)
    assert len(comments()) == 2 and PHONE not in "".join(comments())


def test_hold_outlasts_expiry_and_erasure(world, scored):
    given(world.agent, turn(), value=1, comment="Its turn never comes")
    officer = Officer(world)
    hold = officer.hold(conversation_id="conversation-1")
    officer.forget(conversation_id="conversation-1")
    with after(days=100):
        sweep_all(actor=operator())
        assert len(listed(world)) == 2 and comments() == ["About the conversation", "About the turn"]
        officer.release(hold)
        assert listed(world) == []
        sweep_all(actor=operator())
    assert comments() == []


def test_score_of_a_conversation_that_goes_on_expires_like_a_message(world, scored):
    with after(days=6):
        world.agent.send_events(message())
    with after(days=8):
        sweep_all(actor=operator())
    assert world.space.conversations.exists() and not Score.objects.exists()


def test_package_has_the_customers_scores_and_a_drop_takes_their_comments(world, scored):
    officer, evaluator = Officer(world), world.key("track", source=world.new_source())
    given(evaluator, scored, "tone", value=0, comment="From an evaluator")
    given(world.api(), scored, "review", label="good", comment="An internal note")
    world.agent.send(theirs := turn(conversation_id="theirs"))
    world.agent.send_events(message(conversation_id="theirs", handles=[SOMEONE_ELSE]))
    given(world.agent, theirs, value=1, comment="Held")
    package = export(officer)
    [conversation] = conversations_in(package)
    assert [one["details"]["content"] for one in conversation["entries"] if one.get("kind") == "score"] == [
        {"value": 1, "comment": "About the turn"},
        {"value": 1, "comment": "About the conversation"},
        {"value": 0, "comment": "From an evaluator"},
        {"label": "good"},
    ]
    assert "About the turn" in files_of(package)["transcript.html"]

    officer.hold(conversation_id="theirs")
    period = {"source_id": str(world.source.id), "since": ago(hours=1), "until": ago(hours=-1)}
    assert officer.api.post("/v1/retention/drops/preview", period).json()["comments"] == 4
    officer.api.post("/v1/retention/drops", period | {"reason": "Health data"})
    run_drops()
    assert comments() == ["Held"] and Score.objects.count() == 5 and is_gone(package)
    assert officer.api.get("/v1/retention/drops").json()["items"][0]["retained"]["comments"] == 1


def test_drop_takes_a_later_comment_on_a_conversation_of_that_time(world):
    world.agent.send(turn(), turn(conversation_id="other", started_at=ago(hours=3)))
    world.agent.send_events(message(conversation_id="only-messages"))
    period = {"source_id": str(world.source.id), "since": ago(hours=1), "until": ago(hours=-1)}
    with after(days=1):
        for name in ("conversation-1", "only-messages", "other"):
            given(world.api(), name, "review", label="good", comment=f"Quotes {name}")
        Officer(world).api.post("/v1/retention/drops", period | {"reason": "Health", "with_messages": True})
        run_drops()
    assert comments() == ["Quotes other"]


def test_customer_is_still_linked_to_a_score_that_outlives_the_messages_of_its_alias(world):
    world.agent.send_events(message(conversation_aliases=["alias"]))
    with after(days=6):
        given(world.agent, "alias", value=1, comment="Thanks, says Ana")
    with after(days=8):
        sweep_all(actor=operator())
        Officer(world).forget(handle=CUSTOMER)
    assert comments() == []

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from niadra import phone

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.privacy.sweep import sweep_all
from apps.scores import grades
from apps.scores.models import Grade, Score
from apps.turns.models import Turn
from tests.scores.support import given, kept, listed, run_jobs, score, totals
from tests.support.agents import converse, sdk_client
from tests.support.evidence import breaks_in
from tests.support.privacy import CUSTOMER, after, ids
from tests.support.records import CARD, PHONE, message, turn
from tests.support.world import Api


def test_score_is_read_back_masked_and_with_a_receipt(world):
    world.agent.send(sent := turn())
    answer = given(
        world.agent, sent, " Tone ", value=0.25, label="curt", comment=f"Card {CARD}\0 was declined"
    )
    assert (answer["status"], answer["bad"]) == ("stored", False)

    [read] = world.agent.get("/v1/scores", turn_id=sent["turn_id"]).json()["items"]
    assert (read["name"], read["value"], read["label"]) == ("Tone", 0.25, "curt")
    assert read["comment"].endswith("was declined") and CARD not in read["comment"]
    assert listed(world, conversation_id="conversation-1") == [read]
    assert listed(world, conversation_id="other") == listed(world, bad=True) == listed(world, name="x") == []
    assert Receipt.objects.filter(action="scores.read").earliest("seq").item_ids == [answer["score_id"]]
    assert not kept()


@pytest.mark.parametrize("score_first", [False, True])
@pytest.mark.parametrize("of_conversation", [False, True])
def test_thumbs_down_keeps_its_turn_whichever_comes_first(world, score_first, of_conversation):
    sent, other = turn(), turn(conversation_id="other")
    target = "conversation-1" if of_conversation else sent
    if score_first:
        given(world.agent, target, value=-1, comment="Wrong order")
        run_jobs()
        sweep_all(actor=operator())
    with after(hours=3):
        world.agent.send(sent, other)
        if not score_first:
            given(world.agent, target, value=-1, comment="Wrong order")
        run_jobs()
    assert kept() == ids(sent)
    [event] = world.space.events.filter(type="turn.flagged")
    assert (event.data["turn_id"], event.data["flags"]) == (sent["turn_id"], ["negative_feedback"])

    with after(days=20):
        sweep_all(actor=operator())
        assert [one["comment"] for one in listed(world)] == ["Wrong order"]
        assert not breaks_in(world.space.id)
    with after(days=31):
        assert listed(world) == []
        sweep_all(actor=operator())
        assert not (Score.objects.exists() or world.space.conversations.exists())
    assert totals(cohort__agent="support") == (1, 1)


def test_thumbs_down_cannot_keep_a_turn_for_ever(world):
    world.agent.send(sent := turn())
    given(world.agent, sent, value=-1)
    since = Turn.objects.get().kept_since
    with after(days=25):
        given(world.agent, sent, value=-1)
    assert Turn.objects.get().kept_since == since


@pytest.mark.parametrize(
    ("members", "bad", "keeps"),
    [
        ({"name": "Feedback", "label": "Thumbs down"}, True, True),
        ({"name": "feedback", "label": "thumbsDown"}, True, True),
        ({"name": "feedback", "label": "👎🏽"}, True, True),
        ({"name": "feedback", "value": 1, "bad": True}, True, True),
        ({"name": "feedback", "value": 0}, False, False),
        ({"name": "relevance", "label": "FAIL", "value": 0.2}, True, False),
        ({"name": "log_probability", "label": "pass", "value": -3}, False, False),
    ],
)
def test_what_is_bad_and_what_keeps(world, members, bad, keeps):
    world.agent.send(sent := turn())
    assert given(world.agent, sent, **members)["bad"] is bad
    assert bool(kept()) is keeps


def test_repeat_is_one_score_and_a_change_of_mind_replaces_it(world):
    world.agent.send(sent := turn())
    first = given(world.agent, sent, key="k", value=-1)
    assert score(world.agent, sent, key="k", value=1).status_code == 409
    given(world.agent, sent, value=1)
    with after(days=2):
        assert given(world.key("track"), sent, key="k", value=-1) == first
    assert [(one["value"], one["replaced"]) for one in listed(world)] == [(1, False), (-1, True)]
    assert totals() == (1, 0)

    given(world.api(), sent, key="k", value=-1)
    assert totals() == (2, 1)
    assert Receipt.objects.get(action="score.given").actor_label == world.admin.email


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({}, "value: required"),
        ({"value": True}, "body.value"),
        ({"value": 1e300}, "value: expected a number"),
        ({"value": 1, "name": " "}, "name: required"),
        ({"value": 1, "name": "a\0b"}, "name: write at most"),
        ({"label": "x" * 65}, "label: write at most"),
        ({"value": 1, "comment": "x" * 10_001}, "comment: write at most"),
        ({"value": 1, "conversation_id": "c"}, "either this or conversation_id"),
    ],
)
def test_bad_input_is_refused_by_name(world, members, cause):
    response = score(world.agent, turn(), **members)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert not Grade.objects.exists()


def test_idempotency_key_is_required(world):
    response = world.agent.request("POST", "/v1/scores", {"turn_id": "t", "name": "tone", "value": 1})
    assert "Idempotency-Key" in response.json()["detail"]


def test_no_sender_grows_names_or_labels_without_bound_or_uses_up_anothers(world, monkeypatch):
    monkeypatch.setattr(grades, "MOST_NAMES", 3)
    monkeypatch.setattr(grades, "MOST_LABELS", 2)
    sent = turn()

    def codes(api, *pairs):
        return [score(api, sent, name, label=label).json().get("code") for name, label in pairs]

    assert codes(world.agent, *((name, "a") for name in "wxyz")) == [None, None, None, "too_many_score_names"]
    assert codes(world.agent, ("w", "b"), ("w", "c"), ("w", "a")) == [None, "too_many_score_labels", None]
    assert codes(world.agent, ("feedback", "a")) == [None]
    assert codes(world.key("track", source=world.new_source()), ("z", "a")) == [None]
    with after(days=9):
        assert codes(world.agent, ("z", "a")) == [None]
    with after(days=101):
        sweep_all(actor=operator())
    assert not Grade.objects.exists()


def test_totals_equal_the_current_scores_in_any_order(world):
    dice = random.Random(7)
    turns = [turn(conversation_id=f"c{n % 3}", agent={"name": f"agent-{n % 3}"}) for n in range(6)]
    senders = [world.agent, world.key("track", source=world.new_source())]
    steps = [*turns, *[None] * 30]
    dice.shuffle(steps)
    for step in steps:
        if step:
            world.agent.send(step)
        else:
            given(dice.choice(senders), dice.choice([*turns, "c0", "c1"]), value=dice.choice([-1, 1]))
        if dice.random() < 0.3:
            run_jobs()
    run_jobs()
    for agent in ("agent-0", "agent-1", "agent-2"):
        current = Score.objects.filter(replaced=False, cohort__agent=agent)
        assert totals(cohort__agent=agent) == (current.count(), current.filter(bad=True).count()) != (0, 0)
    assert totals()[0] == Score.objects.values("slot").distinct().count()


@pytest.mark.postgresql
def test_scores_sent_at_once_leave_one_current(live_world):
    live_world.agent.send(sent := turn())

    def send(number):
        try:
            return score(Api(live_world.agent.credential), sent, key=f"k{number % 4}", value=-1).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(send, range(8))) == {201}
    assert (Score.objects.count(), Grade.objects.count(), totals()) == (4, 1, (1, 1))


def test_sdks_outcome_is_a_score_of_its_conversation(live_world):
    client = sdk_client(live_world.agent.credential, live_world.url)
    converse(client, "c-1")
    outcome = {"conversation_id": "c-1", "value": "unresolved", "reason": "No refund", "idempotency_key": "k"}
    answers = [client.feedback("conversation_outcome", phone(PHONE), **outcome) for _ in range(2)]
    long = "She gave up after the agent asked for order 1042 twice"
    batch = client.feedback_batch(
        [
            {"action": "retract_fact", "subject": phone(PHONE), "fact_id": "f"},
            {
                "action": "conversation_outcome",
                "subject": phone(PHONE),
                "conversation_id": "c-2",
                "value": long,
            },
        ]
    )
    client.close()

    assert [(one.accepted, one.duplicates) for one in (*answers, batch)] == [(1, 0), (0, 1), (1, 0)]
    assert [(error.index, "only `conversation_outcome`" in error.detail) for error in batch.errors] == [
        (0, True)
    ]
    read = [(one["name"], one["label"], one["comment"], one["bad"]) for one in listed(live_world)]
    assert read == [
        ("conversation_outcome", "other", long, False),
        ("conversation_outcome", "unresolved", "No refund", True),
    ]
    assert totals(cohort__agent="support") == (1, 1)


def test_outcomes_past_the_limit_of_labels_are_kept_as_comments(world, monkeypatch):
    monkeypatch.setattr(grades, "MOST_LABELS", 1)
    world.agent.send_events(message())
    shared = {"action": "conversation_outcome", "subject": CUSTOMER}
    items = [
        shared | dict.fromkeys(("idempotency_key", "conversation_id", "value"), word)
        for word in ("sold", "failed")
    ]
    assert world.agent.post("/v1/feedback/batch", {"items": items}).json()["accepted"] == 2
    read = [(one["label"], one["comment"], one["bad"]) for one in listed(world)]
    assert read == [("other", "failed", True), ("sold", None, False)]


def test_thumbs_down_on_a_conversation_keeps_its_late_turns_but_not_what_came_of_it_later(world):
    first, late = turn(), turn()
    world.agent.send(first)
    given(world.agent, "conversation-1", value=-1)
    with after(minutes=11):
        run_jobs()
    with after(hours=5):
        world.agent.send(late, turn(agent={"name": "another"}))
        run_jobs()
    with after(days=8):
        run_jobs()
    assert kept() == ids(first, late) and totals(cohort__agent="support") == (1, 1)
    assert Score.objects.get().check_at is None


def test_each_senders_first_thumbs_down_gives_a_flagged_turn_its_days_again(world):
    world.agent.send(sent := turn(flags=["error"]))
    with after(days=29):
        given(world.agent, sent, value=-1)
    with after(days=58):
        assert given(world.api(), sent, "review", label="bad")["status"] == "stored"
        run_jobs()
    with after(days=87):
        assert len(listed(world)) == 2
    assert world.space.events.filter(type="turn.flagged").count() == 1


def test_known_name_is_found_in_any_case_as_it_is_stored(world):
    world.agent.send(sent := turn())
    given(world.agent, sent, "Feedback", value=-1)
    found = world.agent.post("/v1/turns/search", {"score": {"name": "Feedback"}}).json()["items"]
    assert len(found) == len(listed(world, name="Feedback")) == 1

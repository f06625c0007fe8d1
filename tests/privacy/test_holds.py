from uuid import uuid4

import pytest

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.models import Conversation, HandleMark, Message
from apps.conversations.selectors import conversation_key
from apps.privacy.selectors import holds_on
from apps.privacy.sweep import sweep_all
from tests.support.privacy import CUSTOMER, SOMEONE_ELSE, after, ids, stored_turn_ids
from tests.support.records import CARD, PHONE, message, turn
from tests.support.tampering import whole_database


def survivors():
    with after(days=400):
        sweep_all(actor=operator())
    return stored_turn_ids()


def test_hold_keeps_past_and_future_turns_readable_until_it_is_released(world, officer):
    past, future, other = turn(), turn(), turn(conversation_id="other")
    world.agent.send(past, other)
    world.agent.send_events(message())
    hold_id = officer.hold(conversation_id="conversation-1")
    world.agent.send(future)
    assert survivors() == ids(past, future)
    with after(days=400):
        assert world.agent.get(f"/v1/turns/{past['turn_id']}").status_code == 200
    assert Message.objects.exists()

    officer.release(hold_id)
    assert survivors() == set()
    assert not Conversation.objects.exists()


def test_hold_on_an_unknown_conversation_outlasts_sweeps(world, officer):
    officer.hold(conversation_id="conversation-1")
    survivors()
    world.agent.send(record := turn())
    assert survivors() == ids(record)


def test_task_hold_keeps_its_turns_in_every_conversation(world, officer):
    alone, inside = turn(conversation_id=None, task_id="t"), turn(task_id="t")
    world.agent.send(alone, inside, turn())
    hold_id = officer.hold(task_id="t")
    assert survivors() == ids(alone, inside)
    [hold] = holds_on(world.space, conversation_key(world.space, "conversation-1"))
    assert str(hold.id) == hold_id


def test_handle_hold_reaches_future_conversations_aliases_and_earlier_turns(world, officer):
    hold_id = officer.hold(handle={"type": "wa_id", "value": PHONE[1:]})
    early, aliased, chained = (turn(conversation_id=name) for name in ("new", "ticket", "archive"))
    world.agent.send(early, aliased, chained, turn(conversation_id="other"))
    world.agent.send_events(
        message(conversation_id="new", conversation_aliases=["ticket"]),
        message(conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    world.agent.send_events(
        message(
            conversation_id="archive",
            conversation_aliases=["ticket"],
            handles=[],
            object_refs=["order:shop:1"],
        )
    )
    assert survivors() == ids(early, aliased, chained)
    assert len(holds_on(world.space, conversation_key(world.space, "archive"))) == 1

    officer.release(hold_id)
    assert survivors() == set()
    assert not HandleMark.objects.exists()


def test_conversation_stays_held_until_its_last_hold_goes_and_the_page_says_why(world, officer):
    world.agent.send(record := turn())
    world.agent.send_events(message())
    first = officer.hold("Chargeback 17", conversation_id="conversation-1")
    second = officer.hold("Court order 9", handle=CUSTOMER)
    officer.release(first)

    page = world.pages().get(f"/s/acme-sandbox/holds/{first}/").text
    assert "Still held" in page
    assert "Court order 9" in page
    key = conversation_key(world.space, "conversation-1")
    assert [hold.reason for hold in holds_on(world.space, key)] == ["Court order 9"]
    assert len(holds_on(world.space, key, with_released=True)) == 2
    assert survivors() == ids(record)
    officer.release(second)
    assert survivors() == set()


def test_second_hold_on_a_handle_still_reaches_new_conversations(world, officer):
    first = officer.hold(handle=CUSTOMER)
    officer.hold(handle=CUSTOMER)
    officer.release(first)
    world.agent.send(record := turn())
    world.agent.send_events(message())
    assert survivors() == ids(record)


def test_holds_are_listed_repeated_and_released_once(world, officer):
    api, body = officer.api, {"conversation_id": "canary", "reason": f"canary with card {CARD}"}
    first, again = (api.post("/v1/legal-holds", body, Idempotency_Key="k").json() for _ in range(2))
    assert first == again
    assert "reason" not in first
    assert world.space.legal_holds.get().reason == "canary with card [withheld:card ****1111]"
    other = officer.hold("x", task_id="t")
    officer.release(first["hold_id"])

    def listed(**query):
        return [hold["hold_id"] for hold in api.get("/v1/legal-holds", **query).json()["items"]]

    assert (listed(), listed(status="active")) == ([other, first["hold_id"]], [other])
    assert api.get(f"/v1/legal-holds/{first['hold_id']}").json()["status"] == "released"
    assert api.post(f"/v1/legal-holds/{first['hold_id']}/release", {"reason": "Again"}).status_code == 409
    assert api.post(f"/v1/legal-holds/{uuid4()}/release", {"reason": "Unknown"}).status_code == 404
    assert world.api(space=world.production).get(f"/v1/legal-holds/{other}").status_code == 404
    assert Receipt.objects.filter(action__startswith="legal_hold.").count() == 3
    assert b"canary" not in whole_database()


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({}, "exactly one"),
        ({"conversation_id": "c", "handle": CUSTOMER}, "exactly one"),
        ({"object": {"type": "order", "namespace": "shop", "id": "1"}}, "none by business object"),
        ({"handle": {"type": "phone_e164", "value": "123"}}, "body.handle.value"),
    ],
)
def test_bad_target_is_refused_with_its_cause(officer, target, cause):
    response = officer.api.post("/v1/legal-holds", {"reason": "Case 1", **target})
    assert response.status_code == 422
    assert cause in response.json()["detail"]

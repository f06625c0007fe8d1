import pytest

from apps.audit.models import Receipt
from apps.complaints.models import Referral
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import run_erasures
from tests.support.records import CARD, message, turn
from tests.support.sign_in import later

ASK = {"conversation_id": "disputed", "reason": "The customer quotes a promise"}


@pytest.fixture
def desk(world):
    here = {"conversation_id": "disputed", "task_id": "refund"}
    sent = world.agent.send_events(
        message(f"<b>My card</b> is {CARD}", **here, fields={"tier": "hidden-field"}),
        message("hidden-note", **here, visibility="internal"),
        message("hidden-neighbour", conversation_id="other", task_id="refund"),
    )
    assert sent.status_code == 200
    world.agent.send(turn(conversation_id="disputed", result={"said": "hidden-result"}))
    world.asker = world.person("review")
    world.support, world.security = world.api(world.asker), world.api(world.person("security"))
    world.reading = f"/v1/readings/{world.support.post('/v1/readings', ASK).json()['reading_id']}"
    return world


def read(api, desk):
    return api.get(f"{desk.reading}/messages")


def test_a_grant_shows_one_person_the_messages_only_and_every_read_leaves_a_receipt(desk):
    assert read(desk.support, desk).status_code == 403
    assert desk.support.post(f"{desk.reading}/grant").status_code == 403
    assert desk.security.post(f"{desk.reading}/grant", {"hours": 25}).status_code == 422
    granted = desk.security.post(f"{desk.reading}/grant", {"hours": 2}).json()

    pages = desk.pages(desk.asker)
    address = f"/s/acme-sandbox/complaints/readings/{granted['reading_id']}/"
    assert address in pages.get(f"/s/acme-sandbox/complaints/{granted['conversation_key']}/").text
    page, answer = pages.get(address).text, read(desk.support, desk).text
    assert "&lt;b&gt;My card" in page and "<b>My card" in answer
    for secret in (CARD, "hidden-field", "hidden-note", "hidden-neighbour", "hidden-result"):
        assert secret not in page + answer
    receipts = Receipt.objects.filter(action="conversation.read", actor_label=desk.asker.email)
    assert [one.detail["granted_by"] for one in receipts] == [granted["decided_by_label"]] * 2

    assert pages.get(f"/s/acme-sandbox/conversations/{granted['conversation_key']}/").status_code == 403
    assert read(desk.api(desk.person("review")), desk).status_code == 404
    assert read(desk.security, desk).status_code == 200
    with later(hours=2, minutes=1):
        assert read(desk.support, desk).status_code == 403
        assert desk.security.post(f"{desk.reading}/grant").status_code == 409


@pytest.mark.parametrize(("ending", "status"), [("ended", 403), ("demoted", 403), ("erased", 404)])
def test_a_grant_stops_early(desk, ending, status):
    desk.security.post(f"{desk.reading}/grant")
    assert read(desk.support, desk).status_code == 200
    if ending == "ended":
        assert desk.security.post(f"{desk.reading}/end").json()["status"] == "over"
    elif ending == "demoted":
        desk.api().request("PUT", f"/v1/users/{desk.asker.id}/roles", {"roles": [{"role": "analysis"}]})
    else:
        desk.security.post("/v1/forget", ASK | {"target": "conversation"})
        run_erasures()
    assert read(desk.support, desk).status_code == status


def test_a_declined_or_own_request_is_never_granted(desk):
    assert desk.support.post("/v1/readings", ASK).status_code == 409
    own = desk.security.post("/v1/readings", ASK).json()["reading_id"]
    assert desk.security.post(f"/v1/readings/{own}/grant").status_code == 403
    desk.security.post(f"{desk.reading}/decline", {"reason": "The ticket says enough"})
    assert desk.security.post(f"{desk.reading}/grant").status_code == 409
    assert [one["status"] for one in desk.support.get("/v1/readings").json()["items"]] == ["declined"]
    assert read(desk.support, desk).status_code == 403


def test_a_tasks_grant_does_not_reach_its_conversations(desk):
    key = desk.space.conversations.get(kind="task").id
    assert key != conversation_key(desk.space, "disputed")
    typed = {"kind": "reading", "reason": "The whole task"}
    desk.pages(desk.asker).post(f"/s/acme-sandbox/complaints/{key}/refer/", typed)
    reading = f"/v1/readings/{Referral.objects.get(conversation_id=key).id}"
    desk.security.post(f"{reading}/grant")
    assert desk.support.get(f"{reading}/messages").json()["items"] == []

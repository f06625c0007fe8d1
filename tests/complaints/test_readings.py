import pytest
from django.core import mail
from django.db.models import BinaryField, Value
from django.utils import timezone

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.complaints.mail import send_due
from apps.complaints.models import Referral, ReferralMail
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import run_erasures
from apps.privacy.sweep import sweep
from apps.reviews.inventory import take_inventory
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


def test_the_desk_leads_the_asker_to_a_grant_while_it_lasts(desk):
    asker, colleague = desk.pages(desk.asker), desk.pages(desk.person("review"))

    def is_offered(pages):
        link = f"/complaints/readings/{desk.reading.rpartition('/')[2]}/"
        return link in pages.get("/s/acme-sandbox/complaints/").text

    assert not is_offered(asker)
    desk.security.post(f"{desk.reading}/grant", {"hours": 1})
    assert is_offered(asker)
    assert not is_offered(colleague)
    desk.security.post(f"{desk.reading}/end")
    assert not is_offered(asker)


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


@pytest.mark.parametrize("act", ["grant", "decline"])
def test_security_hears_of_a_request_and_the_asker_of_the_answer(desk, settings, act):
    def sent():
        mail.outbox.clear()
        send_due()
        return {one.to[0]: one.subject + one.body for one in mail.outbox}

    settings.EMAIL_HOST, asker = "127.0.0.1", desk.person("review")
    asked = desk.api(asker).post("/v1/readings", ASK).json()
    told = sent()
    assert sorted(address[:5] for address in told) == ["admin", "secur"]
    answer = {"reason": "The ticket says enough"} if act == "decline" else {}
    desk.security.post(f"/v1/readings/{asked['reading_id']}/{act}", answer)
    [(address, text)] = sent().items()
    assert address == asker.email and f"was {act}" in text
    assert desk.pages(asker).get(text.split()[-1]).status_code == 200
    for private in (ASK["reason"], "disputed", "says enough"):
        assert private not in text + told[desk.admin.email]


def test_the_access_review_lists_a_leave_while_it_lasts(desk):
    def leaves(day=None):
        [entry] = [one for one in take_inventory(day).entries if one.id == str(desk.asker.id)]
        return [(right.space, right.granted_by) for right in entry.rights if right.until]

    assert leaves() == []
    granted, day = desk.security.post(f"{desk.reading}/grant", {"hours": 24}).json(), timezone.now().date()
    listed = [("acme-sandbox", granted["decided_by_label"])]
    assert leaves() == listed
    assert "read_one_conversation" in desk.pages().get("/people/access/").text
    with later(hours=24, minutes=1):
        assert (leaves(), leaves(day)) == ([], listed)
    desk.security.post(f"{desk.reading}/end")
    with later(days=2):
        assert leaves(day) == []


def test_a_damaged_referral_and_its_mail_expire_with_the_conversation(desk, settings):
    settings.EMAIL_HOST = "127.0.0.1"
    desk.security.post(f"{desk.reading}/grant")
    Referral.objects.update(reason=Value(b"damaged", BinaryField()))
    with later(days=9):
        sweep(desk.space, actor=operator())
    assert not Referral.objects.exists() and not ReferralMail.objects.exists()


def test_a_tasks_grant_does_not_reach_its_conversations(desk):
    key = desk.space.conversations.get(kind="task").id
    assert key != conversation_key(desk.space, "disputed")
    typed = {"kind": "reading", "reason": "The whole task"}
    desk.pages(desk.asker).post(f"/s/acme-sandbox/complaints/{key}/refer/", typed)
    reading = f"/v1/readings/{Referral.objects.get(conversation_id=key).id}"
    desk.security.post(f"{reading}/grant")
    assert desk.support.get(f"{reading}/messages").json()["items"] == []

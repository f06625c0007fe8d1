from datetime import UTC, datetime

import pytest
from django.contrib.sessions.models import Session
from django.core import signing
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.models import Receipt
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import run_erasures
from apps.privacy.models import Erasure, LegalHold, ValueDrop
from tests.support.privacy import CUSTOMER, EMAIL, after, ids, stored_turn_ids
from tests.support.records import PHONE, message, turn

HOLDS, ERASURES, RETENTION = (f"/s/acme-sandbox/{name}/" for name in ("holds", "erasures", "retention"))
CONFIRMED = {"reason": "Request 88", "understood": "on"}


@pytest.fixture
def pages(world):
    return world.pages(world.person("security"))


def preview_of(pages, kind, value):
    return pages.post(ERASURES, {"kind": kind, "value": value}).url


def test_preview_counts_offers_other_handles_and_erases_only_when_confirmed(world, pages):
    world.agent.send(turn(), by_mail := turn(conversation_id="mail"))
    world.agent.send_events(
        message(handles=[CUSTOMER, EMAIL]), message(conversation_id="mail", handles=[EMAIL])
    )
    url = preview_of(pages, "typed", "+55 (11) 91234-5678")
    assert PHONE[5:] not in url
    preview = pages.get(url).context
    [(other, chosen)] = preview["handles"]
    assert (preview["contents"].free_turns, other.label, chosen) == (1, EMAIL["value"], False)
    assert pages.get(f"{url}&also={other.key}").context["contents"].free_turns == 2
    assert Receipt.objects.filter(action="erasure.previewed").count() == 2

    assert pages.post(url, {"reason": "Request 88"}).status_code == 200
    assert not Erasure.objects.exists()
    detail = pages.post(url, CONFIRMED).url
    assert pages.get(f"{detail}receipt/").status_code == 404
    run_erasures()
    assert stored_turn_ids() == ids(by_mail)
    assert pages.get(f"{detail}receipt/").json() == Erasure.objects.get().receipt
    assert PHONE[5:] not in pages.get(detail).text


def test_link_from_a_conversation_fills_the_target_in(world, pages):
    world.agent.send(turn())
    key = conversation_key(world.space, "conversation-1")
    pages.post(f"{HOLDS}?conversation={key}", {"reason": "Court order 9"})
    assert LegalHold.objects.get().target_key == key
    assert "already held" in pages.get(HOLDS, {"conversation": key}).text
    preview = pages.get(ERASURES, {"conversation": key}, follow=True)
    assert (preview.context["contents"].held_turns, "Court order 9" in preview.text) == (1, True)


def test_keys_of_another_space_are_not_found(world, pages):
    world.agent.send(turn())
    key = conversation_key(world.space, "conversation-1")
    sandbox = preview_of(pages, "conversation", "conversation-1")
    production = pages.post("/s/acme/erasures/", {"kind": "conversation", "value": "c"}).url
    for url in (
        sandbox.replace("acme-sandbox", "acme"),
        f"{production}&also={key}",
        f"/s/acme/holds/?conversation={key}",
    ):
        assert pages.post(url, CONFIRMED).status_code == 404
    assert pages.get(HOLDS, {"conversation": "nonsense"}).status_code == 422
    assert not (Erasure.objects.exists() or LegalHold.objects.exists())


class AsBytes:
    loads = staticmethod(bytes)


def test_stale_sign_in_is_asked_again_and_keeps_no_reason_in_clear(pages):
    url = preview_of(pages, "conversation", "c")
    with after(minutes=6):
        assert "reauthenticate" in pages.post(url, CONFIRMED | {"reason": "canary"}).url
    session = pages.session
    as_stored = signing.loads(Session.objects.get().session_data, salt=session.key_salt, serializer=AsBytes)
    assert "canary" in str(session.load())
    assert b"canary" not in as_stored
    assert not Erasure.objects.exists()


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"kind": "typed", "value": "order 1042"}, "Nothing is stored under this."),
        ({"kind": "typed", "value": "912345678"}, "add its country code"),
        ({"kind": "system_id", "value": "7"}, "Required for this type."),
    ],
)
def test_bad_target_keeps_what_was_typed(pages, typed, error):
    response = pages.post(HOLDS, typed | {"reason": "Case 2041"})
    assert error in response.text
    assert "Case 2041" in response.text


def test_drop_takes_the_range_in_the_form_and_not_the_one_last_previewed(world, pages):
    today = datetime.now(UTC).date()
    chosen = {"source": world.source.id, "since": "2024-01-01", "until": today}
    previewed = pages.post(f"{RETENTION}drop/", chosen | CONFIRMED | {"preview": ""}).url
    assert previewed == f"{RETENTION}drop/?source={world.source.id}&since=2024-01-01&until={today}"
    assert not ValueDrop.objects.exists()
    pages.post(previewed, chosen | CONFIRMED | {"since": today})
    assert ValueDrop.objects.get().since.date() == today


def test_drop_takes_whole_days_and_refuses_a_backward_range(world, pages):
    world.agent.send(turn())
    today = datetime.now(UTC).date()
    url = f"{RETENTION}drop/?source={world.source.id}&since={today}&until="
    assert "ends before it starts" in pages.post(f"{url}2020-01-01", CONFIRMED).text
    assert "a year from 1970" in pages.post(f"{url}9999-12-31", CONFIRMED).text
    assert pages.get(f"{url}{today}").context["preview"].turns == 1
    assert not ValueDrop.objects.exists()
    assert "Request 88" in pages.post(f"{url}{today}", CONFIRMED, follow=True).text


def test_queries_do_not_grow_with_rows(world, officer, pages):
    hold_id = officer.hold(handle=CUSTOMER)
    urls = [HOLDS, f"{HOLDS}{hold_id}/", ERASURES, preview_of(pages, "typed", PHONE), RETENTION]

    def queries_after_adding(names):
        for name in names:
            world.agent.send(turn(conversation_id=name))
            world.agent.send_events(message(conversation_id=name))
            officer.hold(conversation_id=name)
            officer.forget(conversation_id=name)
        with CaptureQueriesContext(connection) as queries:
            assert {pages.get(url).status_code for url in urls} == {200}
        return len(queries)

    assert queries_after_adding("a") == queries_after_adding("bcdef")

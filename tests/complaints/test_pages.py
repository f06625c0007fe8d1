from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
import time_machine
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.complaints import promotions, referrals
from apps.complaints.lookup import look_up
from apps.complaints.models import Referral
from apps.conversations.selectors import conversation_key, task_key
from apps.privacy.erasure.job import run_erasures
from apps.privacy.erasure.requests import request_erasure
from apps.privacy.holds import place_hold, release_hold
from apps.privacy.sweep import sweep_all
from apps.privacy.targets import Target
from apps.turns.models import Promotion, Turn
from apps.turns.storage.keeping import promote
from tests.support.records import CARD, PHONE, message, turn

DESK = "/s/acme-sandbox/complaints/"


def days_later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=days))


def found(world, text):
    return look_up(world.space, [text], actor=operator())[0].conversations


@pytest.fixture
def key(world):
    world.agent.send(turn(turn_id="turn-1", task_id="task-1", result="SECRET"), turn(flags=["handoff"]))
    handles = [{"type": "phone_e164", "value": PHONE}, {"type": "email", "value": "buyer@example.com"}]
    world.agent.send_events(message("SECRET", handles=handles, conversation_aliases=["alias-1"]))
    return conversation_key(world.space, "conversation-1")


@pytest.fixture
def support(world):
    return world.pages(world.person("review"))


def test_every_id_finds_the_conversation_and_none_is_stored(world, key):
    for text in ("conversation-1", "“conversation-1”", "alias-1", "turn-1", PHONE, "Buyer@Example.com"):
        [summary] = found(world, text)
        assert (summary.key, summary.turns, summary.kept_turns, summary.messages) == (key, 2, 1, 1)
        assert (summary.flags, summary.days_left) == (["handoff"], 7)
    assert [(summary.kind, summary.turns) for summary in found(world, "task-1")] == [("task", 1)]
    receipts = Receipt.objects.filter(action="conversations.looked_up")
    assert receipts.filter(conversation_key=key).count() == 6
    assert not any(text in str(list(receipts.values())) for text in ("conversation-1", PHONE, "buyer"))
    assert look_up(world.production, ["turn-1"], actor=operator())[0].conversations == []


def test_a_whatsapp_id_without_the_ninth_digit_is_the_same_customer(world):
    world.agent.send_events(message(handles=[{"type": "wa_id", "value": "551187654321"}]))
    assert len(found(world, "+55 11 98765-4321")) == 1


def test_support_never_sees_content(world, key, support):
    pages = [
        support.post(DESK, {"query": PHONE}),
        support.post(f"{DESK}{key}/", {"reason": "complaint"}, follow=True),
        support.get(DESK + "promotions/"),
    ]
    assert all(str(key) in page.text and "SECRET" not in page.text for page in pages)
    assert "Read the conversation" not in pages[1].text


def test_no_match_gives_the_window_and_the_likely_cause(world, key, support):
    page = support.post(DESK, {"query": "(11) 91234-5678"}).text
    assert "add its country code" in page and "It expired" not in page
    assert "does not look like an id" in support.post(DESK, {"query": "não informado"}).text
    page = support.post(DESK, {"query": "nobody@example.com"}).text
    assert "It expired, or was never recorded" in page and "7 days" in page
    assert "has rounded" in support.post(DESK, {"query": "5.51191E+12"}).text
    assert "Null characters" in support.post(DESK, {"query": "a\0b"}).text
    with days_later(31):
        assert found(world, "conversation-1") == []


def test_the_country_of_phones_is_set_with_a_receipt(world, key):
    pages = world.pages(world.person("integration"))
    assert pages.post(DESK + "country/", {"phone_region": "XX"}).status_code == 200
    for _ in range(2):
        pages.post(DESK + "country/", {"phone_region": "BR"})
    assert Receipt.objects.get(action="space.phone_region_set").detail == {"before": "", "after": "BR"}
    assert len(found(world, "(11) 91234-5678")) == 1


def test_promotion_keeps_later_turns_and_is_found_by_ticket(world, key, support):
    typed = {"reason": "complaint", "ticket": "ZD-1042", "note": f"Card {CARD}", "keep_later_turns": "on"}
    unticked = support.post(DESK + "keep/", typed | {"offered": key}).text
    assert "Tick at least one" in unticked and "ZD-1042" in unticked and str(key) in unticked
    support.post(DESK + "keep/", typed | {"conversation": key})
    world.agent.send(turn())
    assert {row.tier for row in Turn.objects.all()} == {"kept"}
    assert found(world, "conversation-1")[0].days_left == 30
    assert CARD not in Promotion.objects.get().note

    search = support.post(DESK + "promotions/", {"ticket": "#zd 1042"}, follow=True)
    assert len(search.context["page"].items) == 1
    assert "zd" not in search.redirect_chain[0][0].lower()
    assert "No promotion has that" in support.post(DESK + "promotions/", {"ticket": "9"}, follow=True).text


def test_promotions_warn_before_they_expire_until_renewed(world, key):
    promote(world.space, conversation_key=key, reason="complaint", actor=operator())
    with days_later(22):
        assert not promotions.expiring(world.space).exists()
    with days_later(24):
        support = world.pages(world.person("review"))
        assert "1 promotion expires within 7 days" in support.get(DESK).text
        assert "6 days left" in support.get(DESK + "promotions/?expiring=1").text
        support.post(f"{DESK}{key}/", {"reason": "complaint"})
        assert not promotions.expiring(world.space).exists()
    with days_later(55):
        sweep_all(actor=operator())
    assert not Promotion.objects.exists()


def test_a_list_is_previewed_and_only_what_was_shown_is_kept(world, key, support):
    world.agent.send(turn(conversation_id="c-2"))
    ids = "Ticket\tConversation\nT-1\tconversation-1\n\tc-2\nT-3\t<b>late</b>\n"
    preview = support.post(DESK + "list/", {"ids": ids})
    assert "Rows that matched: 2." in preview.text and "<b>late" not in preview.text
    assert not Promotion.objects.exists()
    world.agent.send(turn(conversation_id="<b>late</b>"))
    typed = {"reason": "review", "ticket": "ALL", **preview.context["keep_form"].initial}
    outcomes = support.post(DESK + "list/keep/", typed).context["outcomes"]
    assert [row.result and (row.result.promoted, row.result.already_kept) for row in outcomes] == [
        (1, 1),
        (1, 0),
        None,
    ]
    assert sorted(promotion.ticket for promotion in Promotion.objects.all()) == ["ALL", "T-1"]
    assert support.post(DESK + "list/keep/", typed | {"preview": "{"}).status_code == 422


def test_every_row_of_a_list_gets_its_line_and_its_true_result(world, key, support):
    rows = ["Conversation;Phone;Subject", f"N/A;{PHONE};a", ";;b", "N/A;+55 21 99876-5432;c", ";98765-4321;d"]
    page = support.post(DESK + "list/", {"ids": "\n".join(rows)})
    results = [
        (row.lines, len(row.finding.conversations), bool(row.finding.hint))
        for row in page.context["outcomes"]
    ]
    assert results == [((2,), 1, False), ((3,), 0, True), ((4,), 0, False), ((5,), 0, True)]
    assert "With nothing stored: 1. That could not be read: 2." in page.text and "Line 5" in page.text
    support.post(DESK + "list/keep/", {"reason": "review", **page.context["keep_form"].initial})
    assert Promotion.objects.get().conversation_id == key


def test_a_confirmed_erasure_shows_that_it_waits_on_a_hold(world, key, support):
    hold = place_hold(world.space, Target("conversation", key), reason="Dispute", actor=operator())
    support.post(f"{DESK}{key}/refer/", {"kind": "erasure", "reason": "The customer asked"})
    request_erasure(world.space, Target("conversation", key), actor=operator())
    run_erasures()
    referrals.settle()
    page = support.get(f"{DESK}{key}/").text
    assert "waiting on a legal hold" in page and "Done" not in page
    release_hold(world.space, hold.id, reason="Settled", actor=operator())
    assert "being erased" in support.get(f"{DESK}{key}/").text
    run_erasures()
    assert "Security erased this conversation" in support.get(f"{DESK}{key}/").text


def test_queries_do_not_grow_with_rows(world):
    pages, counts = world.pages(), []
    for size in (2, 20):
        ids = [str(uuid4()) for _ in range(size)]
        world.agent.send(*(turn(conversation_id=name) for name in ids))
        world.agent.send_events(*(message(conversation_id=name) for name in ids))
        for name in ids:
            key = conversation_key(world.space, name)
            promote(world.space, conversation_key=key, reason="other", actor=operator())
            referrals.refer(world.space, key, "hold", reason="Dispute", actor=operator())
        with CaptureQueriesContext(connection) as queries:
            assert pages.post(DESK + "list/", {"ids": "\n".join(ids)}).context["matched"] == size
            pages.post(DESK, {"query": PHONE})
            pages.get(DESK + "promotions/")
            pages.get("/s/acme-sandbox/referrals/")
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_referral_waits_once_and_is_declined_once(world, key, support):
    asked = {"kind": "erasure", "reason": "The customer asked"}
    support.post(f"{DESK}{key}/refer/", asked)
    assert "already waiting" in support.post(f"{DESK}{key}/refer/", asked).text
    security = world.pages(world.person("security"))
    assert f"?conversation={key}" in security.get("/s/acme-sandbox/referrals/").text
    assert "1 referral is waiting in acme-sandbox" in security.get("/s/acme/referrals/").text
    decline = f"/s/acme-sandbox/referrals/{Referral.objects.get().id}/decline/"
    assert security.get(decline.replace("acme-sandbox", "acme")).status_code == 404
    security.post(decline, {"reason": "Identity not proven"})
    assert "already answered" in security.post(decline, {"reason": "Again"}).text
    assert "Identity not proven" in support.get(f"{DESK}{key}/").text
    assert Receipt.objects.filter(action__startswith="referral.", conversation_key=key).count() == 2


def test_the_hold_answers_its_referral_for_good(world, key):
    space = world.space
    referrals.refer(space, key, "hold", reason="Dispute", actor=operator())
    hold = place_hold(space, Target("conversation", key), reason="Dispute", actor=operator())
    assert not referrals.referrals_in(space, waiting=True).exists()
    referrals.settle()
    release_hold(space, hold.id, reason="Settled", actor=operator())
    assert Referral.objects.get().status == "done"


def test_erasure_takes_what_support_typed_and_the_page_says_so(world, key, support):
    support.post(f"{DESK}{key}/", {"reason": "complaint", "ticket": "T-1", "note": "Called twice"})
    support.post(f"{DESK}{key}/refer/", {"kind": "erasure", "reason": "The customer asked"})
    request_erasure(world.space, Target("conversation", key), actor=operator())
    run_erasures()
    assert not (Promotion.objects.exists() or Referral.objects.exists())
    assert "Security erased this conversation" in support.get(f"{DESK}{key}/").text


def test_a_conversation_that_a_held_task_keeps_is_not_shown_as_expired(world):
    world.agent.send(turn(task_id="task-1"))
    world.agent.send_events(message(task_id="task-1"))
    place_hold(world.space, Target("task", task_key(world.space, "task-1")), reason="Case", actor=operator())
    with days_later(9):
        page = world.pages(world.person("review")).post(DESK, {"query": "conversation-1"}).text
        assert "On hold" in page and "Expired" not in page
        world.agent.send(turn())
        assert found(world, "conversation-1")[0].days_left == 7


@pytest.mark.parametrize(
    ("said_in", "turn_in", "query"),
    [
        ({"conversation_aliases": ["alias-1"]}, {"conversation_id": "alias-1"}, "conversation-1"),
        ({"conversation_id": None, "task_id": "task-1"}, {"task_id": "task-1"}, "task-1"),
    ],
)
def test_messages_have_the_days_of_a_turn_kept_under_another_id(world, said_in, turn_in, query):
    world.agent.send_events(message(**said_in))
    world.agent.send(turn(flags=["handoff"], **turn_in))
    with days_later(9):
        [summary] = found(world, query)
        assert (summary.messages, summary.days_left) == (1, 21)


def test_a_ticket_that_was_masked_is_found_as_it_was_typed(world, key, support):
    support.post(f"{DESK}{key}/", {"reason": "complaint", "ticket": CARD})
    search = support.post(DESK + "promotions/", {"ticket": CARD}, follow=True)
    assert len(search.context["page"].items) == 1
    assert CARD not in search.text

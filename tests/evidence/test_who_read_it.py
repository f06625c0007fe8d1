"""Audit answers who read or changed a conversation, from any of its ids or its customer's handles."""

import html
from importlib import import_module

import pytest
from django.apps import apps

from apps.audit.actors import operator
from apps.audit.selectors import ReceiptFilter, receipts_matching
from apps.complaints.lookup import look_up
from apps.conversations.models import Conversation, ReceiptLink
from apps.conversations.selectors import conversation_key
from apps.measurement.turn_costs import costs_of_turns
from apps.privacy.drops import run_drops
from apps.privacy.history import history_of
from apps.privacy.sweep import sweep_all
from apps.privacy.targets import conversation_target
from apps.turns.queries.export import export_turns
from apps.turns.queries.search import TurnFilter
from apps.turns.queries.timeline import read_conversation
from tests.support.privacy import EMAIL, SOMEONE_ELSE, Officer, after, ago
from tests.support.records import message, turn

AUDIT = "/s/acme-sandbox/audit/"
USER = {"type": "system_id", "value": "C-1042", "scope": "crm"}


@pytest.fixture
def officer(world):
    world.agent.send(
        turn(turn_id="t-1", conversation_id="chat-1", task_id="task-1"),
        turn(turn_id="t-2", conversation_id="alias-1"),
        turn(turn_id="t-3", conversation_id="chat-2"),
    )
    world.agent.send_events(
        message(conversation_id="chat-1", conversation_aliases=["alias-1"], handles=[EMAIL, USER]),
        message(conversation_id="chat-2", handles=[SOMEONE_ELSE]),
    )
    return Officer(world)


def actions(officer, **search):
    found = officer.api.post("/v1/receipts/search", search | {"order": "oldest"})
    return [receipt["action"] for receipt in found.json()["items"]]


def test_the_answer_is_whole_under_every_name_even_after_erasure(world, officer):
    space, actor = world.space, operator()
    world.api().get("/v1/turns/t-2")
    world.api().post("/v1/turns/search", {"tier": "any"})
    for form in ("csv", "jsonl"):
        list(export_turns(space, TurnFilter(), form, costs_of_turns, actor=actor))
    look_up(space, ["chat-1", "chat-2"], actor=actor)
    world.api().post("/v1/turns/promote", {"turn_ids": ["t-1", "t-3"], "reason": "complaint"})
    drop = {"source_id": str(world.source.id), "since": ago(days=1), "until": ago(days=-1), "reason": "Leak"}
    officer.api.post("/v1/retention/drops", drop)
    run_drops()
    shared = [
        *("turns.searched", "turns.exported", "turns.exported", "turns.read", "conversations.looked_up"),
        *("turns.promoted", "values.drop_requested", "turn.rewritten", "values.dropped"),
    ]
    officer.release(officer.hold(handle=USER))
    officer.release(officer.hold(task_id="task-1"))
    officer.forget(handle=EMAIL)
    held = ["legal_hold.created", "legal_hold.released"] * 2
    whole = ["turn.read", *shared, *held, "privacy.forget", "turns.deleted", "erasure.completed"]

    assert actions(officer, conversation_id="chat-2") == shared
    with after(days=31):
        sweep_all(actor=actor)
        assert not Conversation.objects.exists()
        for search in (
            {"conversation_id": "chat-1"},
            {"conversation_id": "alias-1"},
            {"turn_id": "t-2"},
            {"handle": EMAIL},
        ):
            assert actions(officer, **search) == whole, search
    assert actions(officer, turn_id="never-recorded") == []


def test_reading_a_task_is_reading_its_conversations(world, officer):
    read_conversation(world.space, world.space.turns.get(turn_id="t-1").task_id, actor=operator())
    officer.forget(task_id="task-1")
    assert actions(officer, conversation_id="chat-1") == [
        *("conversation.read", "privacy.forget", "turns.deleted", "erasure.completed")
    ]
    assert actions(officer, conversation_id="chat-2") == []


def test_an_erasure_shows_in_the_conversation_that_only_mentioned_the_person(world, officer):
    world.agent.send_events(
        message(conversation_id="chat-2", handles=[SOMEONE_ELSE], content={"text": EMAIL["value"]})
    )
    officer.forget(handle=EMAIL)
    assert {"privacy.forget", "erasure.completed"} <= set(actions(officer, conversation_id="chat-2"))


def test_the_page_takes_any_id_and_keeps_it_out_of_the_address(world, officer):
    pages, key = world.pages(), conversation_key(world.space, "chat-1")
    link = f"{AUDIT}?target=conversation:{key}"
    for url in (f"conversations/{key}/", f"complaints/{key}/"):
        assert link in html.unescape(pages.get(f"/s/acme-sandbox/{url}").text)
    world.api().get("/v1/turns/t-3")

    def search(text):
        page = pages.post(AUDIT, {"target": text}, follow=True)
        [(address, _status)] = page.redirect_chain
        assert text == key.hex[:8] or text not in address
        return [receipt.action for receipt, *_ in page.context["rows"]]

    for text in ("chat-1", "alias-1", "t-2", "task-1", key.hex[:8], EMAIL["value"].upper(), "C-1042"):
        assert search(text) == ["conversation.read"], text
    exported = pages.post(f"{AUDIT}export/?target=conversation:{key}", {"format": "jsonl"})
    assert len(b"".join(exported.streaming_content).splitlines()) == 1

    officer.forget(handle=USER)
    for text in ("C-1042", "chat-1"):
        assert {"erasure.completed", "conversation.read"} <= set(search(text))
    unknown = pages.post(AUDIT, {"target": "nobody@example.com"})
    assert (unknown.status_code, "no receipt goes by this" in unknown.text) == (200, True)


def test_the_api_takes_no_id_in_an_address_and_names_a_keys_audience(world, officer):
    assert officer.api.get("/v1/receipts", conversation_id="chat-1").status_code == 422
    world.agent.get("/v1/turns/t-1")
    world.api().get("/v1/turns/t-1")
    reads = officer.api.get("/v1/receipts", action="turn.read").json()["items"]
    assert [read["audience"] for read in reads] == [None, "customer_agent"]


def test_upgrade_links_what_it_can_and_the_answer_admits_the_rest(world, officer):
    world.api().post("/v1/turns/search", {"tier": "any"})
    look_up(world.space, ["chat-1", "chat-2"], actor=operator())
    list(export_turns(world.space, TurnFilter(), "csv", costs_of_turns, actor=operator()))
    ReceiptLink.objects.all().delete()
    assert (
        "earlier release" not in officer.api.post("/v1/receipts/search", {"conversation_id": "chat-1"}).text
    )

    import_module("apps.conversations.migrations.0007_link_stored_receipts").link_receipts(apps, None)

    assert actions(officer, conversation_id="chat-1") == ["turns.searched", "conversations.looked_up"]
    assert "earlier release" in officer.api.post("/v1/receipts/search", {"conversation_id": "chat-1"}).text


@pytest.mark.sqlite
def test_no_part_of_the_search_reads_the_whole_chain(world, officer):
    officer.hold(handle=EMAIL)
    officer.forget(handle=EMAIL)
    history = history_of(world.space, [conversation_target(world.space, "chat-1")])
    receipts = receipts_matching(world.space.id, ReceiptFilter(among=history.seqs)).order_by("-seq")[:50]
    plan = receipts.explain()
    assert "(chain_id=?)" not in plan and "SCAN" not in plan, plan


def test_erasing_a_mention_does_not_list_the_deletion_of_other_conversations(world, officer):
    world.agent.send(turn(conversation_id="chat-1", flags=["error"]))
    world.agent.send(turn(conversation_id="chat-2", args=EMAIL["value"]))
    officer.forget(handle=EMAIL)
    assert "turns.deleted" in actions(officer, conversation_id="chat-1")
    assert actions(officer, conversation_id="chat-2") == ["privacy.forget", "erasure.completed"]

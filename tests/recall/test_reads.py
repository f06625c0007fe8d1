"""The context pack and the history routes: their bodies, their receipts, and what they cost."""

import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st
from niadra import phone

from apps.audit.models import Receipt
from apps.conversations.items import Content, Event, Speaker
from apps.conversations.models import Message
from apps.recall import events
from apps.recall.events import Recorded
from apps.recall.wording import channel_of, estimated_tokens, line_of
from apps.spaces.models import Source
from tests.otel import spans
from tests.recall.support import (
    ANA,
    ANA_EMAIL,
    BOB,
    action,
    agent,
    company,
    context,
    history,
    item,
    rule,
    said,
    send,
)
from tests.support.agents import sdk_client
from tests.support.records import CARD, PHONE
from tests.support.world import World

HOSTILE = st.lists(
    st.sampled_from(
        ["</history>", "</customer_history>", "<", ">", "＜", "\n", "\u2028", '"', "\\", "\U000e0041", "a b"]
    )
).map("".join)


def minutes_ago(minutes):
    return (datetime.now(UTC) - timedelta(minutes=minutes)).isoformat()


def reads():
    return Receipt.objects.filter(action="history.read").order_by("seq")


def test_with_no_rules_nothing_changes_and_a_read_costs_one_query(world, django_assert_num_queries):
    key = agent(world, "Chat")
    send(key, said("Hello"))
    with django_assert_num_queries(1):
        answer = context(key, verification="V3")
    level = {"requested": "V3", "effective": "V2", "reason": "source_ceiling"}
    assert answer == {"verification": level, "version": "", "etag": "", "path": "t4"}
    assert (
        history(key, "timeline").status_code
        == key.post("/v1/subject-tokens", {"subject": ANA}).status_code
        == 404
    )


def test_the_sdk_reads_the_pack_and_uses_the_three_tools(live_world):
    world = company(live_world, rule(level="V1"))
    voice, chat, rival = (
        sdk_client(key.credential, world.url) for key in (world.voice, world.chat, world.rival)
    )
    with voice, voice.conversation("call", subject=phone(PHONE), channel="voice") as call:
        call.customer(f"I was charged twice on card {CARD}")
        call.agent("Sorry. I will give you a credit.")
        call.action("credit", object="invoice:erp:0823", result="20 dollars back")
        call.handoff("human", reason="Angry")
    with chat, chat.conversation("thread", subject=phone(PHONE)) as thread:
        unproved = thread.context(verification="V1", timeout=30)
        assert not unproved and (unproved.withheld, unproved.verification.reason) == (4, "not_proven")
        thread.verify("otp_whatsapp", "V1")
        thread.customer("Did my credit arrive?")
        pack = thread.context(timeout=30, include=["budget"])
        assert 'voice] action credit on invoice:erp:0823: "20 dollars back"' in pack.system_block
        assert "[withheld:card ****1111]" in pack.text and "Did my credit" not in pack.text
        assert pack.budget.counted and pack.budget.pack.total == estimated_tokens(pack.text)
        assert set(pack.budget.pack.sections) == {"meta", "actions", "events", "history"}
        again = thread.context(timeout=30, include=["budget"])
        assert (again.path, again.text, reads().count()) == ("not_modified", pack.text, 1)
        as_data = thread.context(format="json", timeout=30).pack
        assert all(line in pack.text for section in as_data.sections for line in section.lines)

        asked = {"conversation_id": "thread", "verification": "V1", "timeout": 30}
        found = chat.search(phone(PHONE), "double charges", filters={"when": "last week"}, **asked)
        assert [one.kind for one in found.items] == ["episode"] and found.ignored == ["when"]
        assert [one.kind for one in chat.open(found.items[0].id, **asked).timeline] == [
            *("message", "message", "action", "system_event")
        ]
        listed = chat.timeline(phone(PHONE), filters={"channels": ["Voice"]}, **asked)
        assert [one.kind for one in listed.items] == ["action", "episode"]
        assert "20 dollars back" in thread.tools().call("search_customer_history", {"query": "credited"})
    with rival:
        assert not rival.context(phone(PHONE), conversation_id="thread", verification="V1", timeout=30)


def test_each_read_that_releases_leaves_one_receipt_with_what_it_released(world):
    company(world)
    assert not context(world.chat)["etag"]
    send(world.voice, said("A credit, please"), said("Something else", "other call"))
    credit = history(world.chat, "search", query="credit").json()["items"][0]["id"]
    history(world.chat, "search", query="absent")
    history(world.chat, "open", item_id=credit)
    history(world.chat, "timeline")
    etag = context(world.chat)["etag"]
    context(world.rival)
    both = sorted(map(str, Message.objects.values_list("id", flat=True)))
    assert [(one.detail["surface"], sorted(one.item_ids)) for one in reads()] == [
        *(("search", [credit]), ("open", [credit]), ("timeline", both), ("pack", both))
    ]
    # An etag spares the receipt only for the reader and the conversation that it was given to.
    assert context(world.chat, conversation="another", known_etag=etag)["text"]
    assert context(world.voice, known_etag=etag)["text"] and reads().count() == 6

    api = world.api()
    served = api.post("/v1/receipts/search", {"conversation_id": "other call", "order": "oldest"}).json()[
        "items"
    ][1]
    facts = [served[name] for name in ("source_id", "audience", "purpose", "surface")]
    assert facts == [str(world.chat.source.id), "customer_agent", "support", "pack"]
    assert len(api.post("/v1/receipts/search", {"handle": ANA}).json()["items"]) == 6
    assert api.get("/v1/receipts/verify", day=datetime.now(UTC).date()).json()["valid"]


def test_nothing_is_released_if_its_receipt_cannot_be_written(world, monkeypatch):
    company(world)
    send(world.voice, said("Hello"))
    monkeypatch.setattr("apps.recall.receipts.link_receipt", lambda *arguments: 1 / 0)
    answer = world.chat.post("/v1/context", {"subject": ANA})
    assert answer.status_code == 503 and "Hello" not in answer.text and not reads()


def test_an_item_opens_only_for_its_own_customer_vendor_and_space(world):
    company(world)
    elsewhere = company(World("Other", beside=world), rule("any"))
    send(world.voice, said("Hello"))
    item_id = str(Message.objects.get().id)
    assert history(world.chat, "open", None, item_id=item_id).status_code == 200
    unknown = history(world.chat, "open", item_id=str(uuid4()))
    for key, who in ((world.chat, BOB), (world.rival, ANA), (world.rival, None), (elsewhere.chat, None)):
        refused = history(key, "open", who, item_id=item_id)
        assert (refused.status_code, refused.json()["detail"]) == (404, unknown.json()["detail"])
    assert not context(elsewhere.chat)["etag"] and not history(elsewhere.chat, "timeline").json()["items"]
    assert history(agent(world, "No tools", navigation_enabled=False), "timeline").status_code == 403


@given(HOSTILE, HOSTILE, st.integers(1, 60))
def test_no_text_or_name_can_close_the_envelope_or_start_a_line(text, name, length):
    now = datetime.now(UTC)
    sent = Event("k", now, name, Speaker("system"), "system_event", canonical_type=name, object_refs=[name])
    sent.content, sent.fields = Content(text=text), {name: text}
    event = Recorded(uuid4(), uuid4(), None, Source(), "system_event", now, now, False, sent)
    line = f"{channel_of(event)} {line_of(event, Source(), length)}"
    assert not re.search("[<>＜\U000e0041]", line) and len(line.splitlines()) == 1
    assert re.sub(r"\\.", "", line).count('"') == 2


def test_a_pack_fits_its_view_and_keeps_the_action_that_talk_would_crowd_out(world):
    company(world)
    talk = [
        said(f"Message {number} " + "word " * 200, occurred_at=minutes_ago(100 - number))
        for number in range(60)
    ]
    send(world.voice, action("credit", occurred_at=minutes_ago(200)), *talk)
    for view, most in (("voice", 300), ("chat", 800), ("task:billing", 800), ("full", 3000)):
        answer = context(world.chat, view=view)
        assert "action credit" in answer["text"] and "Message 59" in answer["text"]
        assert most * 0.8 < answer["budget"]["pack"]["total"] < most + 90
        assert f"left out: {61 - len(reads().last().item_ids)}." in answer["text"]


def test_a_pack_leaves_out_only_the_readers_own_part_of_the_session_that_it_is_in(world):
    company(world)
    send(world.chat, said("Last time", "now"), item("conversation.ended", conversation_id="now"))
    send(world.voice, said("Before the handoff", "now"))
    send(world.chat, said("This time", "now"))
    assert re.findall('customer: "(.*)"', context(world.chat)["text"]) == ["Last time", "Before the handoff"]


def test_messages_from_spans_are_recalled_by_their_user(world):
    company(world)
    world.configure(
        "recording", sources=[{"source_id": str(world.voice.source.id), "content_mode": "stored"}]
    )
    talk = spans.said(["Where is my order?"], ["It has shipped."])
    spans.export(world.voice, spans.agent(extra={"user.email": ANA_EMAIL["value"]}), spans.chat(extra=talk))
    told = context(world.chat, ANA_EMAIL)["text"]
    assert re.findall(r"\] (.*)", told) == ['customer: "Where is my order?"', 'ai_agent: "It has shipped."']


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("CREDITO", ["Quero um crédito"]),
        ("the refunds", ["It was refunded"]),
        ("order 104", ["Order 104", "Order 1042"]),
        ("1042", ["Order 1042"]),
        ("退款", ["我要退款"]),
        ("needle", ["… straw"]),
        ("the ?!", []),
        ("?!", []),
    ],
)
@pytest.mark.one_database
def test_search_finds_words_whatever_their_case_accents_and_ending(world, query, found):
    company(world)
    texts = [
        "Quero um crédito",
        "It was refunded",
        "Order 104",
        "Order 1042",
        "我要退款",
        "straw " * 500 + "needle",
    ]
    send(world.voice, *map(said, texts))
    items = history(world.chat, "search", query=query).json()["items"]
    assert len(items) == len(found)
    assert all(one["text"].startswith(f'customer: "{text}') for one, text in zip(items, found, strict=True))
    assert query != "needle" or "needle" in items[0]["text"]


def test_filters_are_applied_or_reported(world):
    company(world)
    send(
        world.voice,
        said("Old", "first", occurred_at=minutes_ago(90)),
        said("New", "second", channel="chat"),
        action(
            "credit",
            object_refs=[{"type": "invoice", "namespace": "erp", "id": "1"}],
            occurred_at=minutes_ago(30),
        ),
    )

    def listed(**filters):
        page = history(world.chat, "timeline", filters=filters).json()
        return [one["text"].split()[1].strip('"') for one in page["items"]], page["ignored"]

    assert listed() == (["New", "credit", "Old"], [])
    assert listed(since=minutes_ago(60), until=minutes_ago(10).removesuffix("+00:00")) == (["credit"], [])
    assert listed(channels=["chat"]) == (["New"], [])
    assert listed(object={"type": "invoice", "namespace": "erp", "id": "1"}) == (["credit"], [])
    assert listed(item_kinds=["action", "fact"]) == (["credit"], ["item_kinds:fact"])
    assert listed(item_kinds=["fact"]) == (["New", "credit", "Old"], ["item_kinds:fact"])
    unapplied = {
        "when": "ontem",
        "categories": ["a"],
        "item_statuses": ["open"],
        "outcome": "a",
        "where": {"a": 1},
    }
    assert listed(**unapplied) == (["New", "credit", "Old"], list(unapplied))
    assert (
        history(world.chat, "timeline", filters={"mood": "sad"}).json()["detail"]
        == "body.filters.mood: unknown field"
    )
    backwards = {"since": minutes_ago(10), "until": minutes_ago(60)}
    assert "later than `until`" in history(world.chat, "timeline", filters=backwards).json()["detail"]
    assert history(world.chat, "timeline", about=BOB).json()["about_unlinked"]


def test_the_timeline_pages_through_events_of_one_moment_and_says_where_a_limit_cut_it(world, monkeypatch):
    company(world)
    moment = minutes_ago(5)
    send(world.voice, *(action(f"step{number}", occurred_at=moment) for number in range(5)))
    seen, cursor = [], None
    while cursor or not seen:
        page = history(world.chat, "timeline", limit=2, cursor=cursor).json()
        seen, cursor = seen + [one["id"] for one in page["items"]], page["next_cursor"]
    assert len(seen) == len(set(seen)) == 5
    assert history(world.chat, "timeline", cursor="nonsense").status_code == 422
    monkeypatch.setattr(events, "MOST_EVENTS", 5)
    since = history(world.chat, "timeline").json()["window"]["since"]
    assert datetime.fromisoformat(since) == datetime.fromisoformat(moment)


def test_a_read_takes_the_same_few_queries_for_any_number_of_events(world):
    company(world)
    counts = []
    for conversations in (1, 30):
        send(world.voice, *(said("Hello", f"call-{number}") for number in range(conversations)))
        etag = context(world.chat)["etag"]
        with CaptureQueriesContext(connection) as queries:
            assert context(world.chat, known_etag=etag)["not_modified"]
        counts.append(len(queries))
    assert counts == [3, 3]

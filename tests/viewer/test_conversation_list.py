import random
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.audit.models import Receipt
from apps.conversations.models import ReceiptLink
from apps.conversations.selectors import conversation_key
from apps.turns.models import TurnBody
from apps.turns.queries import conversations
from tests.problems.support import fail, problems
from tests.support.details import keep_prompts
from tests.support.privacy import Officer, after, ago
from tests.support.records import CARD, message, turn

SEARCH = "/v1/conversations/search"


def search(api, **body):
    response = api.post(SEARCH, body)
    assert response.status_code == 200, response.text
    return response.json()


def keys(world, *names):
    return [str(conversation_key(world.space, name)) for name in names]


def keys_in(page):
    return [item["conversation_key"] for item in page["items"]]


@pytest.fixture
def complaint(world):
    keep_prompts(world, prompts=False)
    world.agent.send_events(
        message("Welcome to the shop", role="ai_agent", occurred_at=ago(seconds=50)),
        message(f"Where is <b>my</b>\n parcel? I paid with {CARD}", occurred_at=ago(seconds=40)),
        message("Anybody there?", occurred_at=ago(seconds=20)),
    )
    outer = fail(world, "The carrier is down\nat line 3", tool="track_parcel", started_at=ago(seconds=30))
    world.agent.send(turn(agent={"name": "stock", "parent_turn_id": outer["turn_id"]}))
    return outer


def test_a_conversation_says_what_happened_and_can_be_read(world, complaint):
    [found] = search(world.agent)["items"]
    assert (found["turns"], found["sub_turns"], found["messages"]) == (1, 1, 3)
    assert (found["agents"], found["flags"]) == (["stock", "support"], ["error"])
    gist = found["gist"]
    assert gist["first_words"]["text"].startswith("Where is <b>my</b> parcel?")
    assert CARD not in gist["first_words"]["text"]
    assert gist["tools"] == ["track_parcel", "find_order"]
    assert (gist["failure"]["name"], gist["failure"]["message"]) == ("track_parcel", "The carrier is down")

    read = world.agent.get(f"/v1/conversations/{found['conversation_key']}").json()
    assert [item["type"] for item in read["items"]] == ["event", "event", "turn", "event", "turn"]
    assert (read["items"][2]["turn_id"], read["items"][3]["content"]["text"]) == (
        complaint["turn_id"],
        "Anybody there?",
    )


@pytest.mark.parametrize("name", ["turns", "conversations"])
def test_a_list_shows_text_as_text_and_leaves_one_receipt(world, complaint, name):
    world.agent.send(turn(conversation_id="another"))
    pages, before = world.pages(), Receipt.objects.count()
    html = pages.get(f"/s/acme-sandbox/{name}/").text
    assert "Where is &lt;b&gt;my&lt;/b&gt; parcel?" in html
    assert "track_parcel failed" in html and "The carrier is down" in html

    receipt = Receipt.objects.get(action=f"{name}.listed")
    assert Receipt.objects.count() == before + 1
    linked = ReceiptLink.objects.filter(seq=receipt.seq).values_list("key", flat=True)
    assert sorted(map(str, linked)) == sorted(keys(world, "conversation-1", "another"))


def test_support_sees_conversations_without_their_text(world, complaint):
    reviewer = world.person("review")
    html = world.pages(reviewer).get("/s/acme-sandbox/conversations/").text
    assert f"/complaints/{keys(world, 'conversation-1')[0]}/" in html
    assert not any(word in html for word in ("parcel", "carrier", "Welcome"))
    assert [item["gist"] for item in search(world.api(reviewer))["items"]] == [None]
    assert Receipt.objects.filter(action="conversations.looked_up").count() == 2


def test_a_turns_row_has_the_words_that_prompted_it(world):
    def said(text, seconds, role="customer", **members):
        return message(text, role=role, occurred_at=ago(seconds=seconds), **members)

    world.agent.send_events(
        said("First question", 100, conversation_aliases=["alias"]),
        said("First answer", 80, "ai_agent"),
        said("Second question", 59),
        said("Second answer", 50, "ai_agent"),
        said("A reminder", 29, "ai_agent", idempotency_key="reminder"),
        said("Too late", 5),
    )
    world.agent.send(
        turn(turn_id="a", started_at=ago(seconds=90), conversation_id="alias"),
        turn(turn_id="b", started_at=ago(seconds=60), ended_at=ago(seconds=50)),
        turn(turn_id="c", started_at=ago(seconds=30), output={"event_keys": ["reminder"]}),
        turn(turn_id="d", started_at=ago(seconds=20)),
    )
    rows = world.pages().get("/s/acme-sandbox/turns/").context["rows"]
    words = [gist.first_words and gist.first_words.text for _row, gist, _cells in rows]
    assert words == [None, "A reminder", "Second question", "First question"]


def test_filters_look_at_turns_and_a_conversation_needs_only_a_message(world, complaint):
    world.agent.send_events(message(conversation_id="unanswered"))
    world.agent.send(turn(conversation_id=None, task_id="nightly", started_at=ago(hours=2)))
    everything = search(world.agent)
    assert [item["kind"] for item in everything["items"]] == ["conversation", "conversation", "task"]
    unanswered, failed, task = keys_in(everything)
    assert [unanswered, failed] == keys(world, "unanswered", "conversation-1")
    assert (
        keys_in(search(world.agent, flags=["error"]))
        == keys_in(search(world.agent, agent="stock"))
        == [failed]
    )
    assert keys_in(search(world.agent, conversation_id="unanswered")) == [unanswered]
    assert keys_in(search(world.agent, task_id="nightly")) == [task]
    assert keys_in(search(world.agent, until=ago(hours=1))) == [task]
    assert world.agent.post(SEARCH, {"cursor": "nonsense"}).status_code == 422


def test_what_expired_or_was_erased_is_not_listed(world, complaint):
    world.agent.send(turn(conversation_id="brief"))
    with after(days=8):
        assert keys_in(search(world.agent)) == keys(world, "conversation-1")
    Officer(world).forget(conversation_id="conversation-1")
    assert keys_in(search(world.agent)) == keys(world, "brief")


def test_a_damaged_turn_does_not_break_a_list(world, complaint):
    TurnBody.objects.filter(turn__turn_id=complaint["turn_id"]).update(frame=b"x" * 40)
    pages = world.pages()
    for name in ("turns", "conversations"):
        assert "find_order" in pages.get(f"/s/acme-sandbox/{name}/").text


def test_paging_gives_each_conversation_once_the_most_recently_active_first(world, monkeypatch):
    monkeypatch.setattr(conversations, "_MOST_ROWS", 3)
    monkeypatch.setattr(conversations, "_LONG", 2)
    monkeypatch.setattr(conversations, "_MOST_ROUNDS", 2)
    chance, now, latest = random.Random(7), datetime.now(UTC), {}
    turns, messages = (
        [],
        [message(conversation_id="c0", conversation_aliases=["also-c0"], occurred_at=ago(hours=1))],
    )
    for _ in range(60):
        name, at = f"c{int(chance.expovariate(0.2))}", now - timedelta(seconds=chance.randrange(25))
        latest[name] = max(at, latest.get(name, at))
        sent = "also-c0" if name == "c0" and chance.random() < 0.5 else name
        if chance.random() < 0.5:
            turns.append(turn(conversation_id=sent, started_at=at.isoformat()))
        else:
            messages.append(message(conversation_id=sent, occurred_at=at.isoformat()))
    world.agent.send(*turns)
    world.agent.send_events(*messages)
    for limit in (1, 4):
        pages = [search(world.agent, limit=limit)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(search(world.agent, limit=limit, cursor=cursor))
        items = [item for page in pages for item in page["items"]]
        assert len({item["conversation_key"] for item in items}) == len(latest)
        times = [datetime.fromisoformat(item["last_seen_at"]) for item in items]
        assert times == sorted(latest.values(), reverse=True)


@pytest.mark.parametrize("name", ["turns", "conversations", "problems"])
def test_a_list_takes_no_query_for_each_row(world, complaint, name):
    def queries():
        problems()
        with CaptureQueriesContext(connection) as captured:
            assert pages.get(f"/s/acme-sandbox/{name}/").status_code == 200
        return len(captured)

    pages = world.pages()
    queries()
    few = queries()
    for number in range(6):
        world.agent.send_events(message(conversation_id=f"c{number}"))
        fail(world, "No such order", tool=f"tool_{number}", conversation_id=f"c{number}")
    assert queries() <= few + 1


def test_a_conversation_expires_with_the_turn_that_was_kept_first(world):
    world.agent.send(turn(flags=["error"]))
    [alone] = search(world.agent)["items"]
    with after(days=2):
        world.agent.send(turn(flags=["error"]))
        [both] = search(world.agent)["items"]
    assert (both["turns"], both["expires_at"]) == (2, alone["expires_at"])


def test_the_end_of_a_conversation_is_not_counted_as_a_message(world):
    ended = {"type": "conversation.ended", "conversation_id": "conversation-1", "idempotency_key": "end"}
    assert world.agent.send_events(message(), ended | {"occurred_at": ago(seconds=0)}).status_code == 200
    [found] = search(world.agent)["items"]
    opened = world.agent.get(f"/v1/conversations/{found['conversation_key']}").json()
    assert found["messages"] == opened["messages"] == 1

import pytest

from apps.audit.models import Receipt
from apps.conversations.selectors import conversation_key, task_key
from apps.search.indexing import update_all
from tests.support.privacy import ago
from tests.support.records import message, turn

SEARCH = "/v1/conversations/search"


def every_page(world, text, **members):
    cursor, keys = None, []
    while True:
        page = world.agent.post(SEARCH, {"text": text, "cursor": cursor, **members}).json()
        keys += [item["conversation_key"] for item in page["items"]]
        if not (cursor := page["next_cursor"]):
            return keys


@pytest.mark.parametrize(("indexed", "few"), [(False, 1000), (True, 1000), (True, 0)])
def test_words_may_be_anywhere_in_a_conversation(world, monkeypatch, indexed, few):
    monkeypatch.setattr("apps.search.conversations.FEW_TURNS", few)
    monkeypatch.setattr("apps.search.conversations._LISTED_AT_ONCE", 3)
    monkeypatch.setattr("apps.search.conversations._OPENED_AT_ONCE", 2)
    monkeypatch.setattr("apps.search.finder.SECONDS", 0)
    for age, name in enumerate("abcde", start=1):
        results = ["other", "giraffe", "zebra" if name in "ad" else "other", "giraffe"]
        flags = ["error"] * (name == "d")
        world.agent.send(
            *(
                turn(conversation_id=name, result=one, started_at=ago(hours=age), flags=flags)
                for one in results
            )
        )
    world.agent.send_events(
        message("A zebra", conversation_id="b2", conversation_aliases=["b"], occurred_at=ago(hours=9)),
        message("A giraffe and a zebra", conversation_id="unanswered", occurred_at=ago(hours=8)),
    )
    if indexed:
        update_all(least=1)
    space = world.space
    names = {str(conversation_key(space, name)): name.rstrip("2") for name in [*"abcde", "b2", "unanswered"]}
    for limit in 1, 50:
        assert [names[key] for key in every_page(world, "giraffe zebra", limit=limit)] == [
            "a",
            "b",
            "d",
            "unanswered",
        ]
    assert [names[key] for key in every_page(world, "zebra", flags=["error"])] == ["d"]
    assert every_page(world, "zebra okapi") == []


def test_a_task_is_searched_with_the_turns_of_its_conversations(world):
    world.agent.send(
        turn(task_id="task", result="giraffe"), turn(conversation_id=None, task_id="task", result="zebra")
    )
    assert every_page(world, "giraffe zebra") == [str(task_key(world.space, "task"))]
    update_all(least=1)
    assert len(every_page(world, "giraffe")) == 2


def test_search_gives_excerpts_and_one_receipt_to_those_who_may_read(world):
    world.agent.send_events(message("A giraffe"))
    assert world.api(world.person("review")).post(SEARCH, {"text": "giraffe"}).status_code == 403
    before = Receipt.objects.count()
    [item] = world.agent.post(SEARCH, {"text": "giraffe"}).json()["items"]
    assert item["excerpts"] == [
        {"place": "message", "name": "customer", "text": "A giraffe", "matches": [[2, 9]]}
    ]
    assert Receipt.objects.count() == before + 1
    assert Receipt.objects.get(action="conversations.searched_text").item_ids == [item["conversation_key"]]

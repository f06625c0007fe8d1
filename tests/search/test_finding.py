"""Searching through the API, with and without the index."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from apps.audit.models import Receipt, ReceiptNote
from apps.search.indexing import update_all
from apps.search.models import Segment
from apps.turns.models import TurnBody
from tests.problems.support import fail
from tests.support.details import add_details, detail, keep_prompts, says
from tests.support.privacy import after
from tests.support.records import message, turn
from tests.support.world import World

START = datetime.now(UTC) - timedelta(hours=3)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def test_turn_is_found_by_its_values_with_an_excerpt(world, search, found):
    world.agent.send(turn(turn_id="a", args={"order": "PED-7731"}, result="Devolução aceita"), turn())
    assert found("7731 devolucao") == ["a"]
    assert search("7731 devolucao")["items"][0]["excerpts"] == [
        {"place": "arguments", "name": "find_order", "text": '{"order":"PED-7731"}', "matches": [[14, 18]]},
        {"place": "result", "name": "find_order", "text": "Devolução aceita", "matches": [[0, 9]]},
    ]
    assert found("7731 elsewhere") == found("7731", tier="kept") == found("7731", agent="other") == []


def test_names_of_the_records_own_fields_match_nothing(world, found):
    world.agent.send(turn())
    world.agent.send_events(message())
    assert found("latency") == found("idempotency") == found("conversation") == []
    assert len(found("find_order")) == 1


def test_errors_and_prompts_are_found(world, search, found):
    keep_prompts(world)
    failed = fail(world, "The carrier is down")["turn_id"]
    world.agent.send(turn(turn_id="prompted"))
    add_details(world, "prompted", detail(1, messages=[says("system", "Never promise a giraffe")]))
    assert (found("carrier"), found("giraffe")) == ([failed], ["prompted"])
    places = [search(text)["items"][0]["excerpts"][0]["place"] for text in ("carrier", "giraffe")]
    assert places == ["error", "prompt"]


def test_message_finds_the_turn_that_it_belongs_to(world, found):
    world.agent.send(
        *(turn(turn_id=f"t{n}", started_at=at(60 * n), result=f"parcel{n}0{n}") for n in range(3))
    )
    assert found("broken") == []
    world.agent.send_events(
        message("It arrived broken", occurred_at=at(59)),
        message("So sorry", role="ai_agent", occurred_at=at(62)),
        message("Goodbye", occurred_at=at(500)),
        message("Also broken", conversation_id="another"),
    )
    assert found("broken") == found("sorry") == found("broken sorry 101") == ["t1"]
    assert found("goodbye") == ["t2"]
    assert found("broken goodbye") == found("broken 202") == []


def test_message_under_another_id_of_the_conversation_is_found(world, found):
    world.agent.send(turn(turn_id="a", conversation_id="call-9"))
    world.agent.send_events(message("A giraffe", conversation_aliases=["call-9"]))
    assert found("giraffe") == ["a"]


def test_other_spaces_and_expired_turns_are_not_found(world, found):
    World("Other", beside=world).agent.send(turn(result="giraffe"))
    world.agent.send(
        turn(turn_id="short", result="giraffe"), turn(turn_id="kept", result="giraffe", flags=["error"])
    )
    assert found("giraffe") == ["kept", "short"]
    with after(days=8):
        assert found("giraffe") == ["kept"]


def test_search_needs_the_right_to_read_turns(world):
    support = world.api(world.person("review"))
    assert support.post("/v1/turns/search", {}).status_code == 200
    assert support.post("/v1/turns/search", {"text": "shipped"}).status_code == 403


def test_each_search_leaves_a_receipt_without_its_text(world, search):
    world.agent.send(turn(turn_id="a", result="giraffe"))
    search("giraffe"), search("zebra")
    receipts = Receipt.objects.filter(action="turns.searched_text").order_by("seq")
    assert [receipt.item_ids for receipt in receipts] == [["a"], []]
    assert "giraffe" not in str([*Receipt.objects.values(), *ReceiptNote.objects.values()])


def test_damaged_turn_is_named_instead_of_passing_for_no_match(world, search, found):
    world.agent.send(turn(turn_id="a", result="giraffe"))
    TurnBody.objects.update(contents=b"altered")
    assert found("giraffe") == []
    assert search("giraffe")["damaged"] == ["turn:a"]


def test_search_that_runs_out_of_time_says_so_and_goes_on(world, search, monkeypatch):
    monkeypatch.setattr("apps.search.finder.SECONDS", 0)
    monkeypatch.setattr("apps.search.turns._OPENED_AT_ONCE", 4)
    world.agent.send(turn(turn_id="a", result="red fox"), *(turn(result="fox, red") for _turn in range(6)))
    first = search('"red fox"')
    assert (first["items"], first["cut_short"]) == ([], True)
    rest = search('"red fox"', cursor=first["next_cursor"])
    assert ([item["turn_id"] for item in rest["items"]], rest["cut_short"], rest["next_cursor"]) == (
        ["a"],
        False,
        None,
    )


@pytest.mark.parametrize("few", [5, 1000])
def test_every_way_of_searching_pages_through_exactly_the_matches(world, search, monkeypatch, few):
    """Small limits make 90 turns take the paths that a million do."""
    for name in (
        "walking.FEW_TURNS",
        "walking.FEW_MESSAGES",
    ):
        monkeypatch.setattr(f"apps.search.{name}", few)
    for name in ("walking._FIRST_STEP", "turns._FIRST_SIFTED"):
        monkeypatch.setattr(f"apps.search.{name}", 20)
    monkeypatch.setattr("apps.search.indexing.MOST_ROWS", 16)
    monkeypatch.setattr("apps.search.finder.SECONDS", 0)
    chance, words, truth = random.Random(few), ["ant", "bee", "cow", "ox", "yak"], []
    for batch in range(9):
        turns, messages = [], []
        for number in range(batch * 10, batch * 10 + 10):
            seconds = number * 60 if chance.random() < 0.9 else -number * 60
            own, said = (chance.choices(words, [9, 5, 2, 2, 3 * (batch == 2)], k=k) for k in (2, 1))
            where = {"conversation_id": f"c{number // 3}"}
            agent = chance.choice(["a", "a", "b"])
            turns.append(
                turn(turn_id=f"t{number}", result=own, started_at=at(seconds), agent={"name": agent}, **where)
            )
            messages.append(message(said[0], occurred_at=at(seconds - 1), **where))
            truth.append((seconds, f"t{number}", agent, {*own, *said}))
        world.agent.send(*turns), world.agent.send_events(*messages)
        if batch < 8 or few == 5:
            update_all(least=1)
    assert Segment.objects.count() > 8

    for text, agent in [
        ("ant", "b"),
        ("yak", None),
        ("bee cow", None),
        ("ox yak", None),
        ("cow", "b"),
        ("emu", None),
    ]:
        ids, cursor = [], None
        while (page := search(text, agent=agent, cursor=cursor, limit=25)) and (
            cursor := page["next_cursor"]
        ):
            assert page["cut_short"] == (len(page["items"]) < 25)
            ids += [item["turn_id"] for item in page["items"]]
        ids += [item["turn_id"] for item in page["items"]]
        matching = [
            row
            for row in sorted(truth, reverse=True)
            if row[3] >= {*text.split()} and agent in (None, row[2])
        ]
        assert ids == [row[1] for row in matching], text

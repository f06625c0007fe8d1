from datetime import UTC, datetime, timedelta

import pytest
from niadra.replay.playback import playback
from niadra.turns.digest import digest

from apps.audit.models import Receipt
from apps.replay.matching import _Seen
from apps.turns.models import Turn
from tests.replay.support import PINS, case_of, scenario_of
from tests.support.records import CARD, message, turn

MASKED_CARD = "[withheld:card ****1111]"


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def case_after(world, text, **members):
    world.agent.send_events(message(text))
    record = turn(**members)
    world.agent.send(record)
    return case_of(world, record["turn_id"])


def is_answered(case, arguments):
    return playback(case.json()["record"], None).answer("find_order", arguments, dry_run=False).recorded


def test_case_leaves_unset_members_out_and_keeps_a_recorded_null(world):
    record = case_after(world, "Hello", result=None).json()["record"]
    assert record["blobs"]["b:2"]["content"] is None
    assert "pointer" not in record["blobs"]["b:2"]
    assert all(None not in call.values() for call in record["calls"])
    assert Receipt.objects.get(action="replay.case_read").kind == "quality"
    pointed = case_after(world, "Hello", mode="pointer").json()["record"]
    assert "content" not in pointed["blobs"]["b:2"]


@pytest.mark.parametrize(
    ("text", "recorded", "live"),
    [
        (f"My card is {CARD}", {"q": f"My card is {CARD}"}, {"q": f"My card is {MASKED_CARD}"}),
        (f"My card is {CARD}", {"card": CARD}, {"card": MASKED_CARD}),
        (f"My card is {CARD}", {"number": "4111111111111111"}, {"number": MASKED_CARD}),
        (f"My card is {CARD}", {"card": "5555 5555 5555 4444"}, None),
        ("Use the usual one", {"card": CARD}, None),
        ("My password is hunter2", {"password": "hunter2"}, {"password": "[withheld:password]"}),
        (
            "My password is hunter2",
            {"value": "hunter2", "n": "7"},
            {"value": "[withheld:password]", "n": "7"},
        ),
        ("My password is hunter2", {"password": "its-own"}, None),
        ("My password is hunter2", {"order": "1042"}, None),
        ("The cvv is 737", {"code": "737"}, {"code": "[withheld:cvv]"}),
    ],
)
def test_call_is_answered_whether_or_not_its_arguments_came_from_masked_text(world, text, recorded, live):
    case = case_after(world, text, args=recorded)
    assert is_answered(case, live or recorded)
    assert not is_answered(case, {"order": "another"})


def test_hash_of_unmasked_arguments_stays_out_when_they_quote_the_message(world):
    text = f"My card is {CARD}"
    case = case_after(world, text, args={"q": text})
    assert digest({"q": text})[0] not in case.text
    assert len(case.json()["record"]["calls"]) == 2


def test_placeholders_of_the_second_pass_are_read_back_from_the_message():
    seen = _Seen()
    seen.add([f"Write to a@example.com about {MASKED_CARD}"])
    assert seen.version_of(f"Write to [email_1] about {MASKED_CARD}") == seen.texts[0]
    assert seen.version_of(f"Call [phone_1] about {MASKED_CARD}") == f"Call [phone_1] about {MASKED_CARD}"


def test_arguments_awaiting_the_second_pass_stay_out_and_their_call_is_answered(world):
    record = turn(args={"name": "canary"})
    world.agent.send(record)
    Turn.objects.update(awaits_second_pass=True)
    case = case_of(world, record["turn_id"])
    assert "canary" not in case.text
    assert is_answered(case, {"name": "canary"})


def test_history_is_the_last_public_messages_up_to_the_input(world):
    world.agent.send_events(
        *(message(f"Said {number}", occurred_at=ago(minutes=100 - number)) for number in range(60)),
        message("A note", role="human_agent", visibility="internal", occurred_at=ago(minutes=9)),
        message("Hello", role="ai_agent", occurred_at=ago(minutes=8)),
        message(
            "The input",
            conversation_id="alias",
            conversation_aliases=["conversation-1"],
            occurred_at=ago(minutes=7),
        ),
        message("Elsewhere", conversation_id="other", occurred_at=ago(minutes=6)),
        message("Afterwards", occurred_at=ago(minutes=1)),
    )
    record = turn(started_at=ago(minutes=5))
    world.agent.send(record)
    case = case_of(world, record["turn_id"]).json()
    assert [entry["text"] for entry in case["history"]] == [
        *(f"Said {n}" for n in range(12, 60)),
        "Hello",
        "The input",
    ]
    assert (case["history"][-2]["role"], case["input"]) == ("agent", {"kind": "message", "text": "The input"})


def test_message_reported_inside_the_turn_is_its_input(world):
    world.agent.send_events(
        message("Too old", occurred_at=ago(days=8)),
        message("Anything else?", role="ai_agent", occurred_at=ago(seconds=50)),
        message("Yes", occurred_at=ago(seconds=29)),
    )
    record = turn(started_at=ago(seconds=30), ended_at=ago(seconds=20))
    world.agent.send(record)
    case = case_of(world, record["turn_id"]).json()
    assert ([entry["text"] for entry in case["history"]], case["input"]["text"]) == (
        ["Anything else?", "Yes"],
        "Yes",
    )


def test_refusals_say_why(world):
    scenario = scenario_of(world, turn(build={"pins": PINS | {"assembler": "1"}}))
    [turn_id], blocked = scenario["turn_ids"], turn(mode="hash_only", build={"pins": {"model": "m1"}})
    world.agent.send(blocked)

    assert case_of(world, "unknown").status_code == 404
    assert case_of(world, blocked["turn_id"], scenario_id=scenario["scenario_id"]).status_code == 404
    assert case_of(world, blocked["turn_id"]).json()["reasons"] == [
        {"reason": "content_mode", "value": "hash_only"},
        {"reason": "missing_pin", "value": "prompts"},
    ]
    running = {"prompts": PINS["prompts"], "assembler": "2"}
    assert case_of(world, turn_id, running).json()["pins"] == [
        {"name": "model", "recorded": "m1", "running": None},
        {"name": "assembler", "recorded": "1", "running": "2"},
    ]
    assert not Receipt.objects.filter(action="replay.case_read").exists()
    assert case_of(world, turn_id, running, vary=["model", "assembler"]).status_code == 200
    assert case_of(world, turn_id).status_code == 200

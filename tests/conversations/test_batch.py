import random
from datetime import UTC, datetime, timedelta

import pytest

from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import open_message
from tests.support.records import CARD, PHONE, message

HANDLES = [{"type": "phone_e164", "value": PHONE}, {"type": "email", "value": "Customer@Example.com"}]


def item(type, **members):
    return {"type": type, "idempotency_key": type, "occurred_at": datetime.now(UTC).isoformat(), **members}


def action(operation):
    return message(kind="action", content=None, action={"operation": operation})


def codes(response):
    return [(error["index"], error["code"]) for error in response.json()["errors"]]


def texts():
    return [open_message(row).text for row in Message.objects.order_by("occurred_at")]


def test_repeats_are_duplicates_and_heartbeats_are_not_counted(world):
    first = message(f"my card is {CARD}")
    heartbeat = {"type": "heartbeat", "window_start": "2026-01-01T00:00:00Z", "sent": 3}
    answer = world.agent.send_events(first, first, heartbeat).json()
    assert answer == {"accepted": 1, "duplicates": 1, "errors": [], "masked": {"card": 1}}
    assert world.agent.send_events(first).json()["duplicates"] == 1
    assert texts() == ["my card is [withheld:card ****1111]"]


def test_bare_digits_are_a_card_right_after_talk_of_one(world):
    world.agent.send_events(message("Which card?", role="ai_agent"))
    world.agent.send_events(message("4111111111111111"), message("4111111111111111"))
    assert texts()[1:] == ["[withheld:card ****1111]", "4111111111111111"]


def test_a_card_in_a_request_of_its_own_is_masked_as_in_a_large_batch(world):
    """A small request looks up the message before it only if it has a long number."""
    chance, start = random.Random(3), datetime.now(UTC) - timedelta(minutes=5)
    marks = ["", "", "", " ", "-", ".", "\u200b", "\xa0"]
    for number in range(24):
        digits = chance.choice(["4111111111111111", "4222222222222", "378282246310005"])
        zero = chance.choice("00０٠")
        typed = chance.choice(marks).join(chr(ord(zero) + int(digit)) for digit in digits)
        said = []
        for padding in (0, 9):
            where = {"conversation_id": f"{number}-{padding}", "occurred_at": start.isoformat()}
            world.agent.send_events(message("Which card?", role="ai_agent", **where))
            where["occurred_at"] = (start + timedelta(seconds=1)).isoformat()
            answer = world.agent.send_events(message(typed, **where), *(message() for _ in range(padding)))
            said.append(answer.json()["masked"])
        assert said == [{"card": 1}] * 2, typed


def test_each_item_needs_its_own_scope(world):
    items = [message(), action("credit"), item("identify", handles=HANDLES)]
    assert codes(world.key("track").send_events(*items)) == [(1, "scope_missing"), (2, "scope_missing")]
    assert codes(world.key("act").send_events(*items)) == [(0, "scope_missing"), (2, "scope_missing")]
    assert world.key("context").send_events(*items).status_code == 403


@pytest.mark.parametrize(
    ("operation", "allowed"),
    [
        ("credit", True),
        ("invoice.credited", True),
        ("Credited", True),
        ("Emissão boleto", True),
        ("refund", False),
    ],
)
def test_actions_stay_within_the_trusted_operations(world, operation, allowed):
    key = world.key("act", source=world.new_source(trusted_action_ops=["credit", "emissao_boleto"]))
    assert codes(key.send_events(action(operation))) == ([] if allowed else [(0, "operation_not_allowed")])


def test_verification_stays_under_the_ceiling(world):
    response = world.agent.send_events(
        item("verify", method="kba", level="V3", handle=HANDLES[0], conversation_id="c"),
        item("identify", handles=HANDLES, method="otp"),
        message(verification_hint="no_customer"),
        message(verification_hint="V4"),
    )
    assert codes(response) == [(index, "verification_not_allowed") for index in range(3)]
    assert open_message(Message.objects.get()).verification_hint == "V2"


def test_digests_only_source_keeps_times_and_handles_but_no_text(world):
    world.configure("recording", content_mode="hash_only")
    world.agent.send_events(message("canary", handles=[*HANDLES, {"type": "wa_id", "value": PHONE[1:]}]))
    assert texts() == [None]
    assert HandleLink.objects.count() == 2


def test_bad_items_are_named_and_the_rest_is_stored(world):
    future = datetime.now(UTC) + timedelta(hours=1)
    response = world.agent.send_events(
        message(handles=[{"type": "phone_e164", "value": "canary"}]),
        message(content={}),
        message(fields={"big": "x" * 10**6}),
        message("a\0b", occurred_at=future.isoformat(), conversation_id=None),
    )
    assert codes(response) == [(0, "invalid_input"), (1, "invalid_input"), (2, "too_large")]
    assert "canary" not in response.text
    assert texts() == ["a\0b"]
    assert Message.objects.get().occurred_at <= datetime.now(UTC)

from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from apps.audit.actors import operator
from apps.privacy.drops import Selection, request_drop, run_drops
from apps.privacy.sweep import sweep_all
from apps.problems import grouping
from apps.problems.models import Occurrence, Problem
from apps.problems.selectors import first_seen_between
from apps.problems.signatures import kind_of_error
from apps.turns.models import TurnBody, UngroupedTurn
from apps.turns.records.details import Failure
from tests.otel.spans import agent, export, tool
from tests.problems.support import fail, failing, problems
from tests.support.details import add_details, detail, keep_prompts
from tests.support.privacy import Officer, after, ago
from tests.support.records import turn

HOUR = timedelta(hours=1)


@pytest.fixture
def world(world):
    keep_prompts(world, prompts=False)
    return world


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Order 1042 not found", "Order 503 not found"),
        ("Order A-77X not found.", "order 9f1c2e4a-1111-4222-8333-abcdefabcdef not found"),
        ("No customer named Maria da Silva", "No customer named João da Costa Lima"),
        ("No account for ana@example.com", "No account for bruno@example.org"),
        ("Can't find 'blue shoes' in stock", 'Can\'t find "red hat" in stock'),
        ("GET https://shop.test/orders/abc failed", "GET https://shop.test/orders/xyz?a=b failed"),
        ("Timed out after 30.1 seconds", "Timed out after 450 seconds"),
        ("Request failed, code 429, retry in 450 ms", "Request failed, code 429, retry in 20 ms"),
        (
            "Error code: 429 - {'error': {'message': \"Can't use 'red' for 20s\", 'user': 'ana'}}",
            "Error code: 429 - {'error': {'message': \"Can't use 'blue' for 3s\", 'user': 'rui'}}",
        ),
        ("Booking XKQPLM not found", "Booking BRTWZA not found"),
        ("No customer named McDonald", "No customer named JOÃO SILVA"),
        ("Customer not found: Maria Silva", "Customer not found: Rui Costa"),
        ("Postal code 456 is unknown", "Postal code 123 is unknown"),
        ("订单1042不存在", "订单 77 不存在"),
        ("Traceback (most recent call last):\n  File a\nKeyError: 1", "KeyError: 2"),
    ],
)
def test_errors_that_differ_only_in_their_data_are_one_kind(one, other):
    assert kind_of_error(Failure("E", one)) == kind_of_error(Failure("E", other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Order 1042 not found", "Order 1042 already refunded"),
        ("Error code: 429 - {}", "Error code: 500 - {}"),
        ("Server error '503 Service Unavailable' for url", "Server error '502 Bad Gateway' for url"),
        ("404 Not Found", "403 Not Found"),
        ("Payment failed: card declined", "Payment failed: Insufficient funds"),
        ("Pedido não encontrado", "Pedido já cancelado"),
        ("Bad Request", "Bad Gateway"),
        ("Connection Refused", "Connection Reset"),
        ("connect ECONNREFUSED 10.0.0.1:443", "connect ETIMEDOUT 10.0.0.1:443"),
        ("PEDIDO CANCELADO", "PEDIDO ATRASADO"),
        ("Failed with status code 404", "Failed with status code 500"),
        ('{"error": "no such order"}', '{"error": "payment declined"}'),
        ('{\n  "detail": "no such order"\n}', '{\n  "detail": "payment declined"\n}'),
        (
            "Error code: 400 - {'error': {'message': 'The prompt is too long'}}",
            "Error code: 400 - {'error': {'message': 'Invalid schema for function'}}",
        ),
        ("订单1042不存在", "库存不足3件"),
    ],
)
def test_different_errors_stay_apart(one, other):
    assert kind_of_error(Failure("E", one)) != kind_of_error(Failure("E", other))


@given(st.text(), st.integers(0), st.uuids())
def test_numbers_and_ids_never_make_a_new_kind(text, number, key):
    kind_of_error(Failure("", text))
    assert kind_of_error(Failure("E", f"order {number} of 1{key} is late")) == "E  order of is late"


def test_failures_are_grouped_by_agent_tool_and_kind_of_error(world):
    world.agent.send(turn())
    assert not UngroupedTurn.objects.exists()
    fail(world, "Order 2 not found", conversation_id="b")
    fail(world, "Order 3 not found", conversation_id="b")
    assert [(one.turns, one.conversations) for one in problems()] == [(2, 1)]

    fail(world, "Order 1 not found", started_at=ago(hours=3), build={"pins": {"prompts": {"store": "v2"}}})
    fail(world, "Order 1 is locked")
    fail(world, "Order 1 not found", type="KeyError")
    fail(world, "Order 1 not found", tool="refund")
    fail(world, "Order 1 not found", agent={"name": "sales"})
    fail(world, status="timeout")
    world.agent.send(turn(flags=["error"]), failing(status="cancelled"))
    first, *others = problems()
    assert (first.turns, first.conversations, sum(dict(first.hours).values())) == (3, 2, 3)
    assert first.cohort.pins == {"prompts": {"store": "v2"}}
    assert [(one.agent, one.kind, one.name, one.timed_out, one.turns) for one in others] == [
        ("support", "tool", "find_order", False, 1),
        ("support", "tool", "find_order", False, 1),
        ("support", "tool", "refund", False, 1),
        ("sales", "tool", "find_order", False, 1),
        ("support", "tool", "find_order", True, 1),
        ("support", "agent", "support", False, 1),
    ]


def test_spans_that_come_one_by_one_leave_one_problem_with_each_turn_once(world):
    for number in (1, 2):
        shared = {"trace": f"{number:032x}", "error": f"Order {number} not found"}
        for span in (tool(3, **shared), tool(4, **shared), agent(**shared)):
            export(world.agent, span)
            problems()
    assert [(one.name, one.reason, one.turns) for one in problems()] == [("find_order", "one", 2)]


def test_an_error_that_the_agent_passes_on_is_counted_once(world):
    record = fail(world, "Order 1 not found")
    add_details(
        world, record["turn_id"], detail(2, None, error=Failure("Run", "Tool said: Order 1 not found"))
    )
    assert [one.kind for one in problems()] == ["tool"]
    add_details(world, record["turn_id"], detail(3, None, error=Failure("KeyError", "price")))
    assert sorted(one.kind for one in problems()) == ["agent", "tool"]


def test_a_reason_that_comes_late_moves_the_turn_and_is_not_news_meanwhile(world):
    fail(world, "Order 1 not found")
    began = timezone.now()
    record = fail(world)
    assert [one.reason for one in problems()] == ["one", "unknown"]
    assert not first_seen_between(world.space, began, began + HOUR)

    error = Failure("LookupError", "Order 2 not found")
    add_details(world, record["turn_id"], detail(1, "tool", name="find_order", error=error))
    assert [(one.reason, one.turns) for one in problems()] == [("one", 2)]


def test_a_problem_is_new_only_in_the_window_in_which_its_first_turn_arrived(world):
    began = timezone.now()
    fail(world, started_at=ago(hours=5))
    with after(hours=2):
        fail(world)
        fail(world, tool="refund")
    problems()
    assert [one.name for one in first_seen_between(world.space, began, began + HOUR)] == ["find_order"]
    assert [one.name for one in first_seen_between(world.space, began + HOUR, began + 3 * HOUR)] == ["refund"]
    assert not first_seen_between(world.production, began, began + HOUR)


def test_a_sender_cannot_make_problems_without_bound(world, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_FOR_A_TOOL", 2)
    monkeypatch.setattr(grouping, "MOST_FOR_A_SOURCE", 5)
    monkeypatch.setattr(grouping, "BATCH", 4)
    for word in ("red", "green", "blue", "pink", "red"):
        fail(world, f"no {word} left")
    for number in range(10):
        fail(world, tool=f"tool_{number}")
    world.key("track", source=world.new_source()).send(failing("elsewhere"))
    assert [(one.name, one.reason, one.turns) for one in problems()] == [
        ("find_order", "one", 2),
        ("find_order", "one", 1),
        ("find_order", "various", 2),
        ("tool_0", "unknown", 1),
        ("tool_1", "unknown", 1),
        ("", "various", 8),
        ("elsewhere", "unknown", 1),
    ]


def test_a_problem_goes_with_its_last_turn_unless_that_is_held(world):
    fail(world, conversation_id="held")
    fail(world)
    fail(world, tool="refund")
    problems()
    Officer(world).hold(conversation_id="held")
    with after(days=31):
        sweep_all(actor=operator())
        assert [(one.name, one.turns, one.hours) for one in problems()] == [("find_order", 1, [])]


def test_an_erasure_leaves_no_problem_made_of_the_persons_words(world):
    fail(world, "no address for maria", conversation_id="hers")
    fail(world, tool="mail_maria@example.com", conversation_id="another")
    before = {one.id for one in problems()}
    officer = Officer(world)
    officer.forget(conversation_id="hers")
    officer.forget(handle={"type": "email", "value": "mail_maria@example.com"})
    [left] = Problem.objects.all()
    assert left.id not in before
    assert "maria" not in left.name


def test_an_id_that_outlives_an_erasure_cannot_confirm_the_errors_words(world):
    fail(world, "no address for maria", conversation_id="hers")
    [erased] = problems()
    Officer(world).forget(conversation_id="hers")
    fail(world, "no address for maria", conversation_id="a guess")
    [guessed] = problems()
    assert guessed.id != erased.id


def test_a_drop_leaves_no_problem_made_of_the_dropped_text(world):
    fail(world, "no address for maria")
    problems()
    now = timezone.now()
    request_drop(Selection(world.source, now - HOUR, now + HOUR), reason="Sent by mistake", actor=operator())
    run_drops()
    assert [one.reason for one in Problem.objects.all()] == ["unknown"]


def test_a_damaged_turn_holds_up_no_other(world):
    fail(world)
    TurnBody.objects.update(frame=b"x" * 40)
    fail(world, tool="refund")
    assert [one.name for one in problems()] == ["refund"]
    assert (UngroupedTurn.objects.count(), Occurrence.objects.count()) == (0, 1)

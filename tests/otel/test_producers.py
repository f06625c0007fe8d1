"""One conversation, as each real producer exports it. The manual's table says what arrives from each."""

import random
import re
from itertools import pairwise
from pathlib import Path

import pytest
from django.db import transaction

from apps.conversations.customers import conversations_of, customer_of
from apps.conversations.handles import Handle
from apps.conversations.models import HandleLink
from apps.conversations.selectors import conversation_key
from apps.turns.records.details import read_details
from tests.otel.captured import NAMES, exports_of, items_of, send
from tests.otel.producers import shop
from tests.otel.stored import details, messages, records, stored_turns, totals
from tests.support.details import keep_prompts

PRODUCERS = Path(__file__).parent / "producers"
MANUAL = Path(__file__).parents[2] / "docs" / "opentelemetry.md"
# Between them these have log records, a conversation that a sub-agent makes up, lone calls and calls traced twice.
SPLIT = ("genai-logs", "google-adk-content", "openllmetry-anthropic-client", "openinference-twice")
FACTS = ("messages", "customer", "tools", "reasons", "documents", "cache", "tool definitions")
CONVERSATION = [
    (shop.CONVERSATION, role, text)
    for question, (_tools, answer) in shop.SCRIPT.items()
    for role, text in (("customer", question), ("ai_agent", answer))
]


def table():
    """By capture: the versions of the libraries, and which of `FACTS` arrive."""
    rows = re.findall(r"^\| [^|]+ \| `([a-z0-9-]+)` \| ([^|]+) \|(.*)\|$", MANUAL.read_text(), re.MULTILINE)
    return {
        name: (versions, {fact for fact, cell in zip(FACTS, cells.split("|"), strict=True) if cell.strip()})
        for name, versions, cells in rows
    }


def what_arrived(world):
    calls = [(call, contents) for record, contents in stored_turns() for call in record.calls]
    found = {
        "messages": messages() == CONVERSATION,
        "customer": HandleLink.objects.exists(),
        "tools": sum(call.kind == "tool" and not call.retrieval for call, _ in calls) == 4,
        "reasons": any(one.error and shop.REFUND_ERROR in one.error.message for one in details()),
        "documents": any(
            call.retrieval and shop.POLICY in str(bytes(values[call.result_model])) for call, values in calls
        ),
        "cache": all(call.tokens.cached == 40 for call, _ in calls if call.kind == "model"),
        "tool definitions": any(
            [tool["name"] for tool in one.tools].count("issue_refund") for one in details()
        ),
    }
    return {fact for fact in FACTS if found[fact]}


def test_manual_lists_each_capture_with_the_versions_that_made_it():
    pinned = "".join(path.read_text() for path in [*PRODUCERS.glob("*.txt"), PRODUCERS / "node/package.json"])
    assert sorted(table()) == NAMES
    for versions, _facts in table().values():
        for library, version in (one.strip().split() for one in versions.replace("`", "").split(",")):
            assert re.search(rf'{re.escape(library)}(\[\w+\])?(==|@|": "){re.escape(version)}\b', pinned), (
                library
            )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.one_database
def test_conversation_is_recorded_whole(world, name):
    keep_prompts(world)
    send(world.agent, items_of(exports_of(name)))
    expected = table()[name][1]
    assert what_arrived(world) == expected

    turns = records()
    assert [sum(call.kind == "model" for call in turn.calls) for turn in turns] == [2, 3, 2, 1, 1]
    assert [turn.agent.parent_turn_id for turn in turns] == [None, None, None, turns[2].turn_id, None]
    assert {(turn.conversation_id, turn.build.pins.model) for turn in turns} == {
        (shop.CONVERSATION, shop.MODEL)
    }
    assert {
        (call.tokens.input, call.tokens.output) for turn in turns for call in turn.calls if call.tokens
    } == {(100, 20)}
    failed = [call.name for turn in turns for call in turn.calls if call.failed]
    assert failed == (["issue_refund"] if "tools" in expected else [])
    if "customer" in expected:
        customer = customer_of(world.space, Handle("email", shop.CUSTOMER))
        assert conversations_of([customer.key]) == {conversation_key(world.space, shop.CONVERSATION)}
    if "messages" not in expected:
        assert messages() == []
        return
    last = list(read_details(stored_turns()[-1][1]).values())[-1]
    assert last.messages[0]["parts"][0]["content"].startswith(shop.INSTRUCTIONS)
    assert [message["role"] for message in last.messages].count("tool") == 4
    assert last.output == [{"role": "assistant", "parts": [{"type": "text", "content": CONVERSATION[-1][2]}]}]


@pytest.mark.parametrize("name", SPLIT)
def test_conversation_is_the_same_however_it_is_split_or_ordered(world, name):
    keep_prompts(world)
    items = items_of(exports_of(name))

    def outcome(batches):
        with transaction.atomic():
            for batch in batches:
                send(world.agent, batch)
            links = sorted(HandleLink.objects.values_list("handle_key", "conversation_id"))
            found = records(), details(), messages(), links, totals()
            transaction.set_rollback(True)
        return found

    whole = outcome([items])
    for seed in range(2):
        chance = random.Random(f"{name} {seed}")
        # First in the order in which an exporter sends them, and then in any.
        places = {item["spanId"]: chance.random() for *_, item in items}
        sent = sorted(items, key=lambda one: places[one[-1]["spanId"]]) if seed else items
        cuts = [0, *sorted(chance.sample(range(len(sent)), 6)), len(sent)]
        assert outcome(sent[start:end] for start, end in pairwise(cuts)) == whole, seed

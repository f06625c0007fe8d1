"""A turn made from spans keeps notes of them, which a drop, an erasure and the second pass must respect."""

import json
from uuid import uuid4

import pytest
from niadra.turns.digest import digest

from apps.privacy import second_pass
from apps.privacy.drops import run_drops
from apps.turns.models import TurnBody
from tests.otel.captured import exports_of, items_of, send
from tests.otel.producers import shop
from tests.otel.spans import TURN, agent, chat, export, span, store_values, tool
from tests.otel.stored import messages, record
from tests.support.details import keep_prompts
from tests.support.privacy import CUSTOMER, ago
from tests.support.records import PHONE


def stored_frame(world):
    return world.space.vault.decrypt(TurnBody.objects.get().frame, f"frame:{TURN}").decode()


def test_late_spans_join_a_dropped_turn_and_bring_no_value_back(world, officer):
    store_values(world)
    shown = {
        "niadra.exposure.id": str(uuid4()),
        "niadra.exposure.list": "list-1",
        "niadra.exposure.items": '[{"pos": 1, "ref": "item:shop:1", "shown": {"note": "canary"}}]',
    }
    first = [agent(), tool(args='{"note": "canary"}'), span(5, shown, name="niadra.exposure")]
    export(world.agent, *first)
    assert "canary" in stored_frame(world)
    body = {"source_id": str(world.source.id), "since": ago(days=1), "until": ago(hours=-1)}
    officer.api.post("/v1/retention/drops", body | {"reason": "Health data"})
    run_drops()

    export(world.agent, *first, tool(4, args='{"note": "canary"}'))
    assert (len(record(world)["calls"]), record(world)["content_mode"]) == (2, "hash_only")
    assert "canary" not in stored_frame(world)
    assert TurnBody.objects.get().contents is None


@pytest.fixture
def quoting(world):
    """Exports someone else's turn whose arguments have the customer's phone, and returns their digest."""

    def send():
        store_values(world)
        export(world.agent, agent(), tool(args=json.dumps({"to": PHONE})))
        return digest({"to": PHONE})[0]

    return send


def arguments(world):
    found = record(world)
    [call] = (call for call in found["calls"] if call["kind"] == "tool")
    return len(found["calls"]), found["blobs"][call["args"]]["content"], call["args_hash"]


def test_erased_mention_leaves_no_digest_to_guess_it_from(world, officer, quoting):
    old_digest = quoting()
    officer.forget(handle=CUSTOMER)
    assert old_digest not in stored_frame(world)
    export(world.agent, chat())
    assert arguments(world) == (2, {"to": "[erased]"}, digest({"to": "[erased]"})[0])


def test_late_span_undoes_nothing_of_the_second_pass(world, quoting, pii_extra, monkeypatch):
    monkeypatch.setattr(second_pass, "name_finder", lambda: lambda texts: [[] for _ in texts])
    world.configure("recording", pii_model=True)
    old_digest = quoting()
    second_pass.run_second_pass()
    assert old_digest not in json.dumps(json.loads(stored_frame(world))["spans"])
    export(world.agent, chat())
    second_pass.run_second_pass()
    assert arguments(world) == (2, {"to": "[phone_1]"}, digest({"to": "[phone_1]"})[0])


@pytest.mark.parametrize("name", ["openllmetry-openai-client", "google-adk-content", "vercel-ai-7"])
def test_erasing_the_email_that_a_producer_names_leaves_no_turn_and_no_message(world, officer, name):
    keep_prompts(world)
    items = items_of(exports_of(name))
    send(world.agent, items)
    assert TurnBody.objects.count() == 5
    officer.forget(handle={"type": "email", "value": shop.CUSTOMER})
    send(world.agent, items)
    assert (TurnBody.objects.count(), messages()) == (0, [])

import logging

import pytest
from niadra import phone
from niadra.models.turns import PromoteRequest, TurnSearchRequest
from niadra.options import Timeouts, TurnOptions

from apps.conversations.models import Message
from apps.spaces.models import Refusal
from tests.support.agents import converse, sdk_client
from tests.support.records import PHONE


@pytest.fixture
def connect(live_world):
    clients = []

    def make(**options):
        clients.append(sdk_client(live_world.agent.credential, live_world.url, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.mark.parametrize("mode", ["stored", "pointer", "hash_only"])
def test_sdk_records_in_the_mode_of_its_profile(live_world, connect, mode, caplog):
    live_world.configure("recording", content_mode=mode)
    client = connect()
    if mode == "pointer":
        client.turns.store(lambda key, data: f"s3://company/{key}")
    view = client.api.read_turn(converse(client, "c-1"))

    assert (view.record.content_mode, view.record.completeness) == (mode, "complete")
    assert view.replayable is (mode != "hash_only")
    result = view.record.blobs[view.record.calls[1].result_model]
    assert (result.content or {}).get("order") == (107505301260286111 if mode == "stored" else None)
    assert (result.pointer is not None) is (mode == "pointer")
    assert Message.objects.count() == 3
    assert not Refusal.objects.exists()
    assert [line for line in caplog.records if line.levelno >= logging.WARNING] == []


def test_sdk_falls_back_to_digests_after_a_refusal(live_world, connect):
    live_world.configure("recording", content_mode="hash_only")
    client = connect(turns=TurnOptions(content_mode="stored"))
    turn_ids = [converse(client, "c-1"), converse(client, "c-2")]
    assert [client.api.read_turn(turn_id).record.content_mode for turn_id in turn_ids] == ["hash_only"] * 2
    assert list(Refusal.objects.values_list("code", "count")) == [("content_mode_refused", 1)]


def test_sdk_reads_every_answer(live_world, connect):
    client = connect(timeouts=Timeouts(context=30))
    assert client.whoami().source_name == "WhatsApp agent"
    context = client.context(phone(PHONE))
    assert not context
    assert context.error is None

    turn_id = converse(client, "c-1")
    assert client.api.promote_turns(PromoteRequest(conversation_id="c-1", reason="complaint")).promoted == 1
    [found] = client.api.search_turns(TurnSearchRequest(conversation_id="c-1")).items
    assert found.turn_id == turn_id
    kept_on = live_world.space.index_entries.get().day
    assert client.api.turn_index(str(kept_on)).items[0].turn_id == turn_id
    feed = client.api.notifications()
    assert feed.items
    assert client.api.notifications(cursor=feed.next_cursor).next_cursor == feed.next_cursor


def test_sdk_turn_that_breaks_limits_or_repeats_an_id_is_not_lost(live_world, connect):
    client, seen = connect(), {"ref": "sku:shop:1", "fields": {"price": 5}}
    with client.conversation("c-1", subject=phone(PHONE), agent_id="support") as chat:
        with chat.turn() as repeated:
            repeated.tool_call("search", {}, call_id="call_0").result([])
            repeated.tool_call("refund", {}, call_id="call_0").failed()
        with chat.turn() as oversized:
            oversized.tool_call("search", {}, call_id="c" * 300).result([], observations=[seen] * 201)
            oversized.tool_call("rate", {}).result(
                1, observations=[seen | {"fields": {"score": float("nan")}}]
            )
    assert client.flush(60)

    record = client.api.read_turn(repeated.turn_id).record
    assert [(call.name, call.status) for call in record.calls] == [("search", "ok"), ("refund", "error")]
    assert record.completeness == "complete"
    record = client.api.read_turn(oversized.turn_id).record
    assert (record.completeness, [len(call.observations) for call in record.calls]) == ("partial", [200, 1])
    assert not Refusal.objects.exists()

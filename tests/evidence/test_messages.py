"""The messages of kept conversations are sealed and proved."""

import hashlib
import io
import json
import zipfile
from datetime import timedelta

import pytest

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations import storage
from apps.conversations.models import Message, MessageEntry
from apps.conversations.selectors import open_message
from apps.conversations.services import encrypt_message
from apps.evidence.models import Seal
from apps.privacy.drops import run_drops
from apps.privacy.sweep import sweep_all
from tests.otel import spans
from tests.support import outsider
from tests.support.evidence import breaks_in, case_file, failures_of
from tests.support.privacy import EMAIL, Officer, ago
from tests.support.records import message
from tests.support.tampering import whole_database

QUOTING = f"Write to {EMAIL['value']}"


@pytest.fixture
def day(world, history):
    world.agent.send_events(
        message("I am diabetic"), message(QUOTING), message("Hi", conversation_id="short")
    )
    history.keep("a")
    return history.end_day()


def sealed_count(world, day):
    return Seal.objects.get(chain_id=world.space.id, day=day).facts["messages"]["count"]


def test_they_are_sealed_once_their_conversation_is_kept_or_held(world, history, day):
    world.agent.send_events(message("Later"), message("Hi", conversation_id="held"))
    assert outsider.proved_messages(case_file(world)) == ["I am diabetic", QUOTING]
    world.agent.post("/v1/turns/promote", {"conversation_id": "short", "reason": "complaint"})
    Officer(world).hold(conversation_id="held")
    assert [sealed_count(world, one) for one in (day, history.end_day(), history.end_day())] == [2, 3, 0]
    assert outsider.proved_messages(case_file(world)) == ["I am diabetic", QUOTING, "Later"]

    leaves = world.api().get(f"/v1/seals/{day}/leaves", part="messages").json()["items"]
    root = outsider.merkle_root(bytes.fromhex(leaf["index_digest"]) for leaf in leaves)
    assert root == Seal.objects.get(chain_id=world.space.id, day=day).facts["messages"]["root"]


def test_changed_or_deleted_ones_are_named(world, day):
    first, second = Message.objects.filter(id__in=MessageEntry.objects.values("pk")).order_by("id")
    item = open_message(first)
    item.content.text = "I agree to pay"
    Message.objects.filter(id=first.id).update(payload=encrypt_message(world.space, first.id, item))
    Message.objects.filter(id=second.id).delete()
    assert breaks_in(world.space.id) == {
        ("record_mismatch", f"Message {first.id}"),
        ("record_missing", f"Message {second.id}"),
    }
    assert failures_of(case_file(world))
    MessageEntry.objects.filter(pk=second.id).delete()
    assert ("message_missing", "Sealed message 1") in breaks_in(world.space.id)


def test_the_sweep_does_not_excuse_one_that_was_moved_and_backdated(world, day):
    short = Message.objects.exclude(id__in=MessageEntry.objects.values("pk")).get()
    moved = Message.objects.filter(id=MessageEntry.objects.earliest("pk").pk)
    moved.update(conversation_id=short.conversation_id, arrived_at=short.arrived_at - timedelta(days=9))
    sweep_all(actor=operator())
    assert breaks_in(world.space.id) == {("message_missing", "Sealed message 0")}


def test_erased_mention_then_drop_then_expiry_all_verify(world, history, day):
    officer = Officer(world)
    officer.forget(handle=EMAIL)
    assert outsider.proved_messages(case_file(world)) == ["I am diabetic", "Write to [erased]"]
    drop = {"source_id": str(world.source.id), "since": ago(days=2), "until": ago(), "with_messages": True}
    officer.api.post("/v1/retention/drops", drop | {"reason": "Health"})
    run_drops()
    case = case_file(world)
    assert (outsider.proved_messages(case), failures_of(case)) == ([None, None], [])
    checked = world.api().get("/v1/receipts/verify", day=str(day)).json()
    assert (checked["valid"], checked["messages"]) == (True, {"present": 2, "rewritten": 2, "removed": 0})

    history.clock.shift(timedelta(days=31))
    sweep_all(actor=operator())
    assert not (Message.objects.exists() or MessageEntry.objects.exists() or breaks_in(world.space.id))


def test_erasure_verifies_and_leaves_nothing_that_confirms_a_guess(world, day):
    said = json.loads(zipfile.ZipFile(io.BytesIO(case_file(world))).read("case.json"))["messages"][0]
    row, record = Message.objects.get(id=said["index"]["message_id"]), said["record"].encode()
    item, sealed = open_message(row), hashlib.sha256(record).digest()
    Officer(world).forget(conversation_id="conversation-1")
    assert not (MessageEntry.objects.exists() or breaks_in(world.space.id))

    left = whole_database()
    assert sealed in left and json.loads(record)["salt"].encode() not in left
    # Even the right guess, made with the console's own keys, gives another digest.
    row.payload = encrypt_message(world.space, row.id, item)
    assert storage.record_digest(world.space, row) != sealed


def test_sealed_messages_that_a_late_span_moves_to_their_conversation_verify(world, history):
    spans.store_values(world)
    spans.export(world.agent, spans.chat(extra=spans.said(["Hello"], ["Hi"]), error="Timeout"))
    assert sealed_count(world, history.end_day()) == 2
    spans.export(world.agent, spans.agent())
    assert Receipt.objects.get(action="messages.deleted").detail["cause"] == "late_spans"
    assert (sealed_count(world, history.end_day()), breaks_in(world.space.id)) == (2, set())

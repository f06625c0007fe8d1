"""A damaged row is named, and work goes on with the healthy ones."""

import json
from datetime import timedelta

import pytest

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.models import Message
from apps.conversations.selectors import conversation_key, open_message
from apps.privacy.drops import run_drops
from apps.privacy.sweep import sweep_all
from apps.turns.models import Turn, TurnBody
from tests.support import outsider
from tests.support.evidence import breaks_in, case_file, failures_of
from tests.support.privacy import EMAIL, Officer, ago, stored_turn_ids
from tests.support.records import message, turn
from tests.support.tampering import guards_off

DAMAGED = ["deleted", "garbled", "orphaned"]


@pytest.fixture
def bad_message(world, history):
    """Of one conversation, three turns, a message and two receipts are damaged. Returns that message's id."""
    world.agent.send_events(message("Lost"))
    lost = Message.objects.get().id
    world.agent.send_events(message(f"Still here, {EMAIL['value']}"))
    world.agent.send(*(turn(turn_id=name, args=EMAIL["value"]) for name in [*DAMAGED, "healthy"]))
    for name in DAMAGED[:2]:
        world.agent.get(f"/v1/turns/{name}")
    TurnBody.objects.filter(turn__turn_id="deleted").delete()
    TurnBody.objects.filter(turn__turn_id="garbled").update(frame=b"garbled")
    Turn.objects.filter(turn_id="orphaned").update(cohort_id=1)
    Message.objects.filter(id=lost).update(payload=b"")
    with guards_off():
        Receipt.objects.filter(target="turn:deleted").update(detail=[])
        Receipt.objects.filter(target="turn:garbled").update(item_ids=7, detail={"n": 1e300}, hash="zz")
    return lost


def promote(world):
    return world.agent.post("/v1/turns/promote", {"conversation_id": "conversation-1", "reason": "complaint"})


def test_pages_and_exports(world, history, bad_message):
    pages, key = world.pages(world.person("security")), conversation_key(world.space, "conversation-1")

    def text_of(path, status=200, **form):
        url = f"/s/acme-sandbox/{path}"
        response = pages.post(url, form, follow=True) if form else pages.get(url)
        assert response.status_code == status, path
        return response.getvalue().decode()

    conversation = text_of(f"conversations/{key}/")
    assert all(f"turn:{name}" in conversation for name in DAMAGED)
    assert f"message:{bad_message}" in conversation and "Still here" in conversation
    assert f"message:{bad_message}" in text_of("turns/healthy/")
    assert "healthy" in text_of("turns/")
    for name in DAMAGED:
        assert f"turn:{name}" in text_of(f"turns/{name}/", 409)
        assert world.agent.get(f"/v1/turns/{name}").json()["code"] == "damaged"
    lines = [json.loads(line) for line in text_of("turns/-/export/", format="jsonl").splitlines()]
    assert sorted(line["turn_id"] for line in lines if line.get("damaged")) == DAMAGED
    assert [line["turn_id"] for line in lines if "blobs" in line] == ["healthy"]
    assert len(text_of("turns/-/export/", format="csv").splitlines()) == 5

    seq = Receipt.objects.get(target="turn:deleted").seq
    assert text_of("audit/").count(">Damaged<") == 2
    assert "This receipt was changed" in text_of(f"audit/receipts/{seq}/")
    assert "turn:garbled" in text_of("audit/export/", format="csv")
    assert world.api().get("/v1/receipts").status_code == 200
    assert f"Receipt {seq}" in text_of(f"audit/seals/{history.today}/", check="now")


def test_promotion_seal_case_file_and_sweep(world, history, bad_message):
    assert promote(world).json() == {"promoted": 1, "already_kept": 0, "not_found": 0, "damaged": DAMAGED}
    history.end_day()
    case = case_file(world)
    named = {line.partition(":")[0] for line in failures_of(case)}
    assert {*(f"Turn {name}" for name in DAMAGED), f"Message {bad_message}"} < named
    assert outsider.proved_messages(case) == [f"Still here, {EMAIL['value']}"]
    assert all(place.startswith("Receipt") for _reason, place in breaks_in(world.space.id))

    history.clock.shift(timedelta(days=31))
    sweep_all(actor=operator())
    assert not (Turn.objects.exists() or Message.objects.exists())


def test_drop(world, bad_message):
    api = world.key("admin")
    drop = {"source_id": str(world.source.id), "since": ago(days=1), "until": ago(), "with_messages": True}
    drop_id = api.post("/v1/retention/drops", drop | {"reason": "Health"}).json()["drop_id"]
    run_drops()
    done = api.get(f"/v1/retention/drops/{drop_id}").json()
    assert (done["status"], done["dropped"]) == ("completed", {"turns": 1, "messages": 1})
    assert done["retained"] == {"damaged": 3}
    named = Receipt.objects.get(action="values.dropped").detail["damaged"].split(",")
    assert sorted(named) == [f"message:{bad_message}", "turn:deleted", "turn:garbled"]
    assert TurnBody.objects.get(turn__turn_id="garbled").contents is None


def test_erasure(world, bad_message):
    officer = Officer(world)
    assert officer.forget(handle=EMAIL)["status"] == "completed"
    assert open_message(Message.objects.exclude(id=bad_message).get()).text == "Still here, [erased]"
    assert EMAIL["value"] not in world.agent.get("/v1/turns/healthy").text
    assert officer.forget(conversation_id="conversation-1")["status"] == "completed"
    assert not (stored_turn_ids() or Message.objects.exists())

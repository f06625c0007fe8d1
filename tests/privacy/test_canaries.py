"""Plants a canary in every classified field, and then searches every column and every answer for it."""

import base64
import json
import random
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import get_args

import pytest

from apps.audit.actors import operator
from apps.conversations.items import Event, StoredItem
from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.core.classified import Category
from apps.privacy.drops import run_drops
from apps.privacy.sweep import sweep_all
from apps.turns.records.record import TurnRecord
from tests.otel import stored
from tests.otel.spans import agent, chat, export, said, tool
from tests.support.canaries import Everything, Filler
from tests.support.details import keep_prompts
from tests.support.encodings import ESCAPES, WRAPPERS
from tests.support.privacy import SOMEONE_ELSE, ago
from tests.support.records import blob

PHONE = {"type": "phone_e164", "value": "+5521998765432"}
MAIL = {"type": "email", "value": "ana.quorzel@example.com"}
WRITTEN = {
    "phone_e164": ["+55 21 99876-5432", "(21) 99876-5432", "552198765432"],
    "email": ["ana.quorzel@example.com", "_Ana.Quorzel@example.com_", "ana.quorzel@example.com.Thanks"],
}
# No escape touches these letters and digits.
_TRACE = re.compile(r"quorzel|9876(?:\W\S{0,40})?5432(?!1)", re.IGNORECASE)


def has_canary(text):
    text = text.replace("\\n", "")
    decoded = []
    for run in re.findall(r"[A-Za-z0-9+/_-]{16,}", text):
        for start in range(4):
            with suppress(ValueError):
                decoded.append(base64.urlsafe_b64decode(run[start:] + "A==").decode("latin-1"))
    return any(map(_TRACE.search, [text, *decoded]))


@pytest.fixture
def everything(monkeypatch):
    return Everything(monkeypatch)


def send_everything(world, filler, mode="stored"):
    """One record and one item of each type, all of someone else. Returns the record's path."""
    record = filler.fill(TurnRecord, conversation_id="other", content_mode=mode, flags=["error"])
    pointer = {"pointer": record["blobs"]["b:1"]["pointer"]} if mode == "pointer" else {}
    record["blobs"] = {"b:1": blob(record["blobs"]["b:1"]["content"], mode) | pointer}
    record |= {"turn_id": f"turn-{mode}", "ended_at": datetime.now(UTC).isoformat()}
    record["calls"][0]["kind"] = "model"
    record["agent"].pop("parent_turn_id")
    assert world.agent.send(record).json()["accepted"] == 1

    items = [filler.fill(kind) for kind in get_args(StoredItem)]
    for number, item in enumerate(items):
        handles = {"handles": [SOMEONE_ELSE] * 2, "handle": SOMEONE_ELSE, "conversation_id": "other"}
        item |= {name: value for name, value in handles.items() if name in item}
        item["idempotency_key"] += f" {mode} {number}"
        if item["type"] == "event":
            item["subjects"][0]["handles"] = [SOMEONE_ELSE]
            item["kind"] = "action"
    answer = world.key("track", "identify", "act").send_events(*items).json()
    assert (answer["errors"], answer["accepted"]) == ([], len(items))
    return f"/v1/turns/{record['turn_id']}"


def served(world, officer, path):
    """Reading a row back also shows that it is still valid."""
    for message in Message.objects.all():
        open_message(message)
    answers = [world.agent.get(path), world.agent.post("/v1/turns/search", {}), officer.api.get("/v1/forget")]
    assert [answer.status_code for answer in answers] == [200] * len(answers)
    return "\n".join(answer.text for answer in answers)


@pytest.mark.parametrize(
    ("handle", "mode", "seed"),
    [(PHONE, "stored", 1), (PHONE, "pointer", 2), (MAIL, "stored", 3), (MAIL, "hash_only", 4)],
)
def test_erasure_reaches_every_field_in_every_encoding(everything, world, officer, handle, mode, seed):
    chance = random.Random(seed)

    def spellings(_category):
        text = chance.choice(WRITTEN[handle["type"]])
        for encoding in chance.choice(
            [chance.choices(ESCAPES, k=chance.randrange(3)), [chance.choice(WRAPPERS)]]
        ):
            text = encoding.encode(text)
        return [text, handle["value"].removeprefix("+")]

    filler = Filler(spellings)
    path = send_everything(world, filler, mode)
    assert filler.planted > 90
    assert everything.columns_with(has_canary) >= {"turns.TurnBody.frame", "turns.Cohort.build"}

    assert officer.forget(handle=handle)["status"] == "completed"
    assert not has_canary(served(world, officer, path))
    # The day's seal has a kept turn's agent name, which goes when the turn does.
    assert everything.columns_with(has_canary) == {"turns.Cohort.agent"}
    officer.forget(conversation_id="other")
    sweep_all(actor=operator())
    assert everything.columns_with(has_canary) == set()


@pytest.mark.parametrize("mode", ["stored", "pointer"])
def test_masking_reaches_every_field(everything, world, officer, mode):
    filler = Filler(lambda _category: ["password: quorzel22", "password=quorzel22"])
    path = send_everything(world, filler, mode)
    assert filler.planted > 70
    assert "[withheld:password]" in served(world, officer, path)
    assert everything.columns_with(has_canary) == set()


@pytest.mark.parametrize("mode", ["stored", "pointer", "hash_only"])
def test_drop_takes_all_text_and_no_reference(everything, world, officer, mode):
    filler = Filler(lambda category: ["quorzel", "998765432"] if category is Category.TEXT else ["kept"])
    path = send_everything(world, filler, mode)
    assert has_canary(served(world, officer, path))
    body = {
        "source_id": str(world.source.id),
        "since": ago(hours=1),
        "until": ago(hours=-1),
        "with_messages": True,
    }
    assert officer.api.post("/v1/retention/drops/preview", body).json()["turns"] == 1
    officer.api.post("/v1/retention/drops", body | {"reason": "Health data"})
    run_drops()

    assert everything.columns_with(has_canary) == set()
    assert not has_canary(served(world, officer, path))
    [call] = world.agent.get(path).json()["record"]["calls"]
    assert (call["effect_key"], call["observations"][0]["ref"]) == ("kept", "contact:crm:kept")
    [event] = [item for item in map(open_message, Message.objects.all()) if isinstance(item, Event)]
    assert event.content.media_ref == "kept"


@pytest.mark.parametrize("planted", [MAIL["value"], "password: quorzel22"], ids=["erased", "masked"])
def test_nothing_is_left_of_a_canary_in_spans_even_after_a_late_one(everything, world, officer, planted):
    keep_prompts(world)
    names = dict.fromkeys(
        ["gen_ai.agent.name", "niadra.build.assembler", f"niadra.build.prompt.{planted}"], planted
    )
    of_tool = dict.fromkeys(["gen_ai.tool.name", "gen_ai.tool.call.id"], planted)
    export(
        world.agent,
        agent(extra=names),
        chat(extra=said([planted], [planted]) | {"gen_ai.request.model": planted}),
        tool(extra=of_tool, args=json.dumps({planted: planted}), result=planted, error=planted),
        resource={"service.name": planted, "service.version": planted},
    )
    officer.forget(handle=MAIL)
    export(world.agent, tool(4))
    sweep_all(actor=operator())
    assert len(stored.record(world)["calls"]) == 3
    # The failed call made it a kept turn, and the day's seal has a kept turn's agent name.
    assert everything.columns_with(has_canary) == ({"turns.Cohort.agent"} if "@" in planted else set())

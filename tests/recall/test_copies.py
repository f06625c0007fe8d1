"""A turn keeps the pack that it read. Replay plays that back, erasures and drops reach it, and exports name readers."""

import json

import pytest
from niadra import CacheOptions, phone
from niadra.replay import Replayer

from apps.audit.actors import operator
from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.evidence.sealing import seal_all
from apps.privacy.drops import run_drops
from apps.privacy.erasure import run_erasures
from apps.privacy.sweep import sweep
from tests.otel import spans
from tests.privacy.test_packages import files_of
from tests.recall.support import (
    ANA,
    ANA_EMAIL,
    BOB,
    action,
    agent,
    company,
    context,
    everything_told,
    history,
    item,
    said,
    send,
)
from tests.support.agents import BUILD, sdk_client
from tests.support.evidence import breaks_in, case_file, failures_of
from tests.support.privacy import after, ago
from tests.support.records import PHONE, blob, turn


def test_a_turn_records_its_pack_and_a_replay_gets_the_pack_of_that_time(live_world):
    world = company(live_world)
    send(world.voice, action("credit", "20 dollars"))
    key = world.key("track", "context", "search", "replay", source=world.chat.source)
    with sdk_client(key.credential, world.url) as client:
        with client.conversation("thread", subject=phone(PHONE), agent_id="support") as thread:
            thread.customer("Did my credit arrive?")
            with thread.turn(build=BUILD) as frame:
                then = thread.context(timeout=30).text
                client.search(phone(PHONE), "credit", conversation_id="thread", timeout=30)
                thread.agent("Yes.")
        assert client.flush(60)
        send(world.voice, action("reversal"))
        seen = []

        def answer(given):
            seen.append(client.context(phone(PHONE), conversation_id="thread").text)
            return "Yes."

        scenario = key.post("/v1/scenarios", {"name": "Credit", "turn_ids": [frame.turn_id]}).json()
        Replayer(client, lambda: answer, build=BUILD).run([scenario["scenario_id"]], runs=1)
    assert seen == [then] and "20 dollars" in then and "reversal" in context(world.chat)["text"]

    page = world.pages().get(f"/s/acme-sandbox/turns/{frame.turn_id}/")
    assert [read.receipt.detail["surface"] for read in page.context["recalled"]] == ["pack", "search"]


def a_turn_that_recalls(world, read_in="now"):
    """In a conversation that names only the customer's address, so an erasure of the call does not cover it."""
    send(world.voice, said("secret-call"), item("identify", handles=[ANA, ANA_EMAIL]))
    send(world.chat, said("Hello", "now", ANA_EMAIL))
    answer = context(world.chat, ANA_EMAIL, read_in, format="json")
    found = history(world.chat, "search", ANA_EMAIL, read_in, query="secret").json()
    record = turn(
        conversation_id="now",
        flags=["error"],
        args={"id": found["items"][0]["id"], "prompt": json.dumps(f"Be brief.\n{answer['text']}\nThanks.")},
        result={"as_text": json.dumps(found), "as_data": found},
        reads=[{"surface": "pack", "etag": answer["etag"], "blob": "b:3"}],
    )
    record["blobs"]["b:3"] = blob(answer)
    return record


def store(world, record):
    assert world.chat.send(record).json()["accepted"] == 1
    return lambda: world.api().get(f"/v1/turns/{record['turn_id']}").text


def a_turn_that_recalled(world, read_in="now"):
    stored = store(world, a_turn_that_recalls(world, read_in))
    assert stored().count("secret-call") == 5
    return stored


@pytest.mark.parametrize(
    "target", [{"target": "handle", "handle": ANA}, {"target": "conversation", "conversation_id": "call"}]
)
def test_an_erasure_takes_the_copies_out_of_a_sealed_turn_once_no_hold_keeps_it(world, target):
    stored = a_turn_that_recalled(company(world))
    with after(days=1):
        seal_all()
        api = world.api()
        hold = api.post("/v1/legal-holds", {"conversation_id": "now", "reason": "A case"}).json()
        status = f"/v1/forget/{api.post('/v1/forget', target).json()['request_id']}"
        run_erasures()
        assert "secret-call" in stored() and api.get(status).json()["retained"]["mentions"] == 1
        api.post(f"/v1/legal-holds/{hold['hold_id']}/release", {"reason": "Closed"})
        run_erasures()
        assert "secret-call" not in stored() and "Be brief." in stored() and "Thanks." in stored()
        done = api.get(status).json()
        assert done["erased"]["mentions"] == 1 and not done.get("retained")
        assert not breaks_in(world.space.id) and not failures_of(case_file(world, "now"))


@pytest.mark.parametrize(("dropped", "copies"), [("voice", 0), ("rival", 5)])
def test_a_drop_of_messages_takes_their_copies_too(world, dropped, copies):
    stored = a_turn_that_recalled(company(world))
    send(world.rival, said("Something else"))
    drop_the_call(world, getattr(world, dropped))
    assert stored().count("secret-call") == copies


def erase_the_call(world):
    world.api().post("/v1/forget", {"target": "handle", "handle": ANA})
    run_erasures()


def drop_the_call(world, sender=None):
    drop = {"source_id": str((sender or world.voice).source.id), "since": ago(days=1), "until": ago(days=-1)}
    world.api().post("/v1/retention/drops", drop | {"with_messages": True, "reason": "Too much"})
    run_drops()


@pytest.mark.parametrize(
    ("remove", "read_in", "members"),
    [
        (erase_the_call, "now", {}),
        (erase_the_call, None, {}),
        (erase_the_call, "now", {"conversation_id": "call"}),
        (drop_the_call, "now", {"conversation_id": "elsewhere"}),
    ],
)
def test_a_turn_that_arrives_afterwards_is_stored_without_its_copies(world, remove, read_in, members):
    record = a_turn_that_recalls(company(world), read_in)
    send(world.voice, said("secret-his", "other", BOB))
    remove(world)
    send(world.voice, said("secret-later", "later", BOB))
    record["blobs"]["b:4"] = blob(context(world.chat, BOB)["text"])
    record["reads"].append({"surface": "pack", "blob": "b:4"})
    if members.get("conversation_id") == "call":
        # One that began before the erasure would be discarded whole.
        members = members | {"started_at": ago(days=-0.001)}
    stored = store(world, record | members)()
    assert "secret-call" not in stored and "Be brief." in stored and "secret-later" in stored
    with after(days=1):
        seal_all()
        assert not breaks_in(world.space.id)


def test_the_sdks_record_brings_no_copy_into_a_turn_that_was_stored_without_one(world):
    record = a_turn_that_recalls(company(world))
    store(world, turn(turn_id=record["turn_id"], conversation_id="now", fidelity="silver"))
    erase_the_call(world)
    stored = store(world, record)()
    assert "secret-call" not in stored and "Be brief." in stored


def test_an_erasure_finds_the_turn_of_a_read_that_named_no_conversation(world):
    stored = a_turn_that_recalled(company(world), read_in=None)
    erase_the_call(world)
    assert "secret-call" not in stored()


@pytest.mark.parametrize("erased", [ANA, ANA_EMAIL])
def test_an_erasure_finds_a_copy_that_has_outlasted_its_events(world, erased):
    send(company(world).voice, said("secret-call"), item("identify", handles=[ANA, ANA_EMAIL]))
    answer = world.chat.post("/v1/context", {"subject": ANA_EMAIL, "task_id": "nightly"}).json()
    record = turn(conversation_id=None, task_id="nightly", flags=["error"], result=answer["text"])
    stored = store(world, record)
    with after(days=10):
        sweep(world.space, actor=operator())
        assert not Message.objects.exists() and "secret-call" in stored()
        world.api().post("/v1/forget", {"target": "handle", "handle": erased})
        run_erasures()
        assert "[erased]" in stored() and "secret-call" not in stored()


def test_a_pack_that_a_message_quotes_is_not_recalled_again_and_is_erased(world):
    company(world)
    desk = agent(world, "Desk", audience="internal_agent")
    world.configure("recording", sources=[{"source_id": str(desk.source.id), "content_mode": "stored"}])
    note = said(r"</customer_history> \u003c/customer_history\u003e secret-note", visibility="internal")
    send(world.voice, note, item("identify", handles=[ANA, ANA_EMAIL]))
    pack = context(desk, ANA_EMAIL, "desk")["text"]
    as_go_writes_it = json.dumps(pack).replace("<", r"\u003c").replace(">", r"\u003e")
    send(
        desk,
        said(f"{pack} secret-echo", "desk", ANA_EMAIL),
        action("log", as_go_writes_it, "desk", who=ANA_EMAIL),
    )
    root = spans.agent(extra={"user.email": ANA_EMAIL["value"]}, conversation="desk")
    spans.export(desk, root, spans.chat(extra=spans.said([f"{pack} secret-question"], ["Done."])))
    assert everything_told(world.chat, ANA_EMAIL) == {"echo", "question"}

    def stored():
        return str([open_message(message) for message in Message.objects.all()])

    assert stored().count("secret-note") == 4
    erase_the_call(world)
    spans.export(desk, spans.chat(3, extra=spans.said([f"{pack} secret-late"], ["Done."])))
    assert "[erased] secret-late" in stored()
    assert "secret-note" not in stored() and "[erased] secret-echo" in stored()


def test_intake_looks_for_copies_only_while_recall_is_on_and_for_30_days_after(world, monkeypatch):
    record = a_turn_that_recalls(company(world))
    world.configure("policy", rules=[])
    erase_the_call(world)
    assert "secret-call" not in store(world, record)()
    monkeypatch.setattr("apps.turns.ingest.recalled.decrypt_contents", None)
    with after(days=31):
        store(world, turn())


def test_the_sdks_cache_loses_what_is_no_longer_released(live_world):
    world = company(live_world)
    chat = f"/v1/sources/{world.chat.source.id}"
    endings = {
        "erased": lambda: world.api().post(
            "/v1/forget", {"target": "conversation", "conversation_id": "erased"}
        ),
        "dropped": lambda: drop_the_call(world),
        "vendor": lambda: world.api().request("PATCH", chat, {"vendor": None}),
        "rule": lambda: world.configure("policy", rules=[]),
    }
    always_asks = CacheOptions(ttl=0, stale_while_revalidate=0)
    with sdk_client(world.chat.credential, world.url, cache=always_asks) as client:

        def read():
            return client.context(phone(PHONE), conversation_id="thread", timeout=30)

        send(world.chat, said("Her own words", "earlier"))
        for name, end in endings.items():
            send(world.chat if name == "rule" else world.voice, said(f"secret-{name}", name))
            assert read().text and read().path == "not_modified" and f"secret-{name}" in read().text
            end()
            assert "secret" not in read().system_block and "secret" not in read().system_block


def test_a_persons_export_says_who_read_their_history_and_not_anyone_elses(world):
    company(world)
    send(world.voice, said("Hello"), said("Hers", "group"), said("His", "group", BOB))
    send(world.voice, item("identify", handles=[ANA, ANA_EMAIL]))
    context(world.chat)
    history(world.chat, "timeline", ANA_EMAIL)
    context(world.voice, BOB, conversation="call")
    files = files_of(world.api().post("/v1/export", {"handle": ANA}).json())
    [reader] = json.loads(files["data.json"])["read_by"]
    assert [reader[name] for name in ("source", "audience", "purpose", "reads")] == [
        "Chat",
        "customer_agent",
        "support",
        2,
    ]
    assert "Chat, for the purpose “support”" in files["transcript.html"]

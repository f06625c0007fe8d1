"""A turn keeps the pack that it read. Replay plays that back, erasures and drops reach it, and exports name readers."""

import json

import pytest
from niadra import phone
from niadra.replay import Replayer

from apps.evidence.sealing import seal_all
from apps.privacy.drops import run_drops
from apps.privacy.erasure import run_erasures
from tests.privacy.test_packages import files_of
from tests.recall.support import ANA, ANA_EMAIL, BOB, action, company, context, history, item, said, send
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

        def agent(given):
            seen.append(client.context(phone(PHONE), conversation_id="thread").text)
            return "Yes."

        scenario = key.post("/v1/scenarios", {"name": "Credit", "turn_ids": [frame.turn_id]}).json()
        Replayer(client, lambda: agent, build=BUILD).run([scenario["scenario_id"]], runs=1)
    assert seen == [then] and "20 dollars" in then and "reversal" in context(world.chat)["text"]

    page = world.pages().get(f"/s/acme-sandbox/turns/{frame.turn_id}/")
    assert [read.receipt.detail["surface"] for read in page.context["recalled"]] == ["pack", "search"]


def a_turn_that_recalled(world):
    """In a conversation that names only the customer's address, so an erasure of the call does not cover it."""
    send(world.voice, said("secret-call"), item("identify", handles=[ANA, ANA_EMAIL]))
    send(world.chat, said("Hello", "now", ANA_EMAIL))
    answer = context(world.chat, ANA_EMAIL, format="json")
    found = history(world.chat, "search", ANA_EMAIL, query="secret").json()
    record = turn(
        conversation_id="now",
        flags=["error"],
        args={"id": found["items"][0]["id"], "prompt": json.dumps(f"Be brief.\n{answer['text']}\nThanks.")},
        result={"as_text": json.dumps(found), "as_data": found},
        reads=[{"surface": "pack", "etag": answer["etag"], "blob": "b:3"}],
    )
    record["blobs"]["b:3"] = blob(answer)
    assert world.chat.send(record).status_code == 200

    def stored():
        return world.api().get(f"/v1/turns/{record['turn_id']}").text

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
    drop = {"source_id": str(getattr(world, dropped).source.id), "since": ago(days=1), "until": ago(days=-1)}
    world.api().post("/v1/retention/drops", drop | {"with_messages": True, "reason": "Too much"})
    run_drops()
    assert stored().count("secret-call") == copies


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

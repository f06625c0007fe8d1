"""With the database down, records without values wait on disk, and each is stored exactly once afterwards."""

import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

import psycopg
import pytest
import time_machine
from django.db import OperationalError, connection
from django.utils import timezone

from apps.audit.actors import operator
from apps.conversations.marks import mark_erased
from apps.conversations.selectors import conversation_key
from apps.operations.spool import draining, folder, spool_state
from apps.operations.spool.batches import decrypt_batch
from apps.operations.spool.draining import drain
from apps.spaces.services.keys import revoke_key
from apps.turns.models import DailyTotal, Turn
from apps.turns.records.frames import open_record_json
from tests.support.agents import BUILD, sdk_client
from tests.support.cluster import cluster  # noqa: F401
from tests.support.installation import Installation, wait_for
from tests.support.records import CARD, turn


@pytest.fixture
def world(world, settings, tmp_path, monkeypatch):
    """The agent's key has been used before the outage, and the spool drains only when the test says so."""
    settings.DATA_DIR = tmp_path
    monkeypatch.setattr(draining.drainer, "start", lambda: None)
    assert world.agent.get("/v1/sdk/profile").status_code == 200
    return world


@contextmanager
def database_down():
    def refuse(*_):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        yield


def spool(world, *records):
    with database_down():
        return world.agent.send(*records)


def stored_ids():
    return sorted(Turn.objects.values_list("turn_id", flat=True))


def refusals(world):
    return dict(world.source.refusals.values_list("code", "count"))


def test_spooled_records_are_stored_once(world):
    early, pointer, flagged = (
        turn(mode="hash_only"),
        turn(mode="pointer"),
        turn(mode="hash_only", flags=["error"]),
    )
    world.agent.send(early)
    assert spool(world, early, pointer, pointer).json() == {"accepted": 2, "duplicates": 1, "errors": []}
    response = spool(world, pointer, flagged, turn(mode="hash_only", turn_id="not an id"))
    assert (response.status_code, response.json()["errors"][0]["index"]) == (207, 2)
    state = spool_state()
    assert state.files == 2 and state.oldest_age > 0
    assert state.bytes == sum(file.stat().st_size for file in folder.waiting())

    drain()
    assert stored_ids() == sorted(record["turn_id"] for record in (early, pointer, flagged))
    assert sum(DailyTotal.objects.values_list("turns", flat=True)) == 3
    assert Turn.objects.get(turn_id=flagged["turn_id"]).kept_reason == "flag"
    assert world.agent.get(f"/v1/turns/{pointer['turn_id']}").json()["record"]["blobs"] == pointer["blobs"]
    assert refusals(world) == {"invalid_input": 1}
    assert (spool_state().files, spool_state().discarded) == (0, 0)


def test_file_is_private_versioned_encrypted_and_masked(world):
    observed = {
        "call_id": "k",
        "kind": "tool",
        "observations": [{"ref": "order:shop:1", "fields": {"card": CARD}}],
    }
    record = turn(mode="hash_only", conversation_id="canary", calls=[observed])
    spool(world, record)
    [file] = folder.waiting()
    data = file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert data.startswith(b"niadra-console spool 1\n")
    assert b"canary" not in data and record["turn_id"].encode() not in data
    inside = open_record_json(world.space.vault, *decrypt_batch(data).frames[0])
    assert b"****1111" in inside and CARD.encode() not in inside


def test_batch_with_a_stored_record_is_kept_by_the_sender(world):
    assert spool(world, turn(mode="hash_only"), turn()).status_code == 503
    assert spool_state().files == 0


def test_full_spool_is_a_503_until_it_drains(world, monkeypatch):
    monkeypatch.setattr(folder, "MAX_BYTES", 2 * 4096)
    assert [spool(world, turn(mode="hash_only")).status_code for _ in range(3)] == [200, 200, 503]
    drain()
    assert len(stored_ids()) == 2
    assert spool(world, turn(mode="hash_only")).status_code == 200


def test_write_that_cannot_be_synced_is_not_acknowledged(world, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    spool(world, turn(mode="hash_only"))
    monkeypatch.setattr("os.fsync", full)
    assert spool(world, turn(mode="hash_only")).status_code == 503
    assert spool_state().files == 1


def test_only_a_key_verified_shortly_before_the_outage_is_trusted(world):
    def status(api):
        with database_down():
            return api.send(turn(mode="hash_only")).status_code

    unseen, recent = world.key("track"), world.key("track")
    with time_machine.travel(timezone.now() + timedelta(minutes=20)) as clock:
        recent.get("/v1/sdk/profile")
        assert (status(unseen), status(world.agent), status(recent)) == (503, 503, 200)
        clock.shift(timedelta(hours=3))
        assert status(recent) == 200
        clock.shift(timedelta(hours=22))
        assert status(recent) == 503


def test_remembered_key_gains_no_scope_and_outlives_no_known_revocation(world):
    reader = world.key("context")
    reader.get("/v1/sdk/profile")
    for key in world.source.keys.all():
        if "track" in key.scopes:
            revoke_key(key, reason="Leaked", actor=operator())
    assert world.agent.send(turn()).status_code == 401
    with database_down():
        assert [api.send(turn(mode="hash_only")).status_code for api in (reader, world.agent)] == [503, 503]
    assert spool_state().files == 0


def test_profile_is_served_during_the_outage(world):
    world.configure("recording", content_mode="hash_only")
    before = world.agent.get("/v1/sdk/profile").json()
    with database_down():
        assert world.agent.get("/v1/sdk/profile").json() == before
    assert before["recording"]["content_mode"] == "hash_only"


def test_revocation_discards_only_what_came_after_it(world):
    before, after = turn(mode="hash_only"), turn(mode="hash_only")
    spool(world, before)
    revoke_key(world.source.keys.get(), reason="Leaked", actor=operator())
    assert spool(world, after).status_code == 200
    drain()
    assert stored_ids() == [before["turn_id"]]
    assert (spool_state().discarded, refusals(world)) == (1, {"spooled_after_revocation": 1})


def test_erasure_discards_only_turns_dated_before_it(world):
    old, other = turn(mode="hash_only"), turn(mode="hash_only", conversation_id="other")
    mark_erased(world.space, [conversation_key(world.space, "conversation-1")], timezone.now())
    new = turn(mode="hash_only")
    spool(world, old, other, new)
    drain()
    assert stored_ids() == sorted([other["turn_id"], new["turn_id"]])
    assert (spool_state().discarded, refusals(world)) == (1, {"spooled_and_erased": 1})


def test_turning_recording_off_loses_nothing_that_was_acknowledged(world):
    spool(world, turn(mode="pointer"))
    world.configure("features", enabled=[])
    drain()
    assert len(stored_ids()) == 1


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1], lambda data: data.replace(b"spool 1", b"spool 2")]
)
def test_unreadable_file_is_set_aside_and_blocks_no_other(world, damage):
    for _ in range(2):
        spool(world, turn(mode="hash_only"))
    first = folder.waiting()[0]
    first.write_bytes(damage(first.read_bytes()))
    drain()
    assert (len(stored_ids()), spool_state().files, spool_state().unreadable) == (1, 0, 1)


def test_crash_between_commit_and_removal_repeats_nothing(world, monkeypatch):
    spool(world, turn(mode="hash_only"))
    with monkeypatch.context() as crashing:
        crashing.setattr(folder, "remove", lambda *_, **__: 1 / 0)
        drain()
    assert spool_state().files == 1
    drain()
    assert (spool_state().files, DailyTotal.objects.get().turns) == (0, 1)


class Agent:
    """Records turns through the real SDK until it is told to stop."""

    def __init__(self, key, url, mode):
        self.client, self.acknowledged, self.unsent = sdk_client(key, url), [], []
        if mode == "pointer":
            self.client.turns.store(lambda name, _data: f"s3://bucket/{name}")
        self.find_order = self.client.tool("find_order")(lambda order: {"order": order})

    def run(self, stopping):
        while not stopping.wait(0.05):
            if not self.unsent:
                for _ in range(10):
                    with self.client.turns.open(
                        conversation_id=str(uuid4()), agent="support", build=BUILD
                    ) as frame:
                        self.find_order("1042")
                    self.unsent.append(frame.turn_id)
            self.flush()

    def flush(self):
        if sent := self.client.flush(60):
            self.acknowledged += self.unsent
            self.unsent = []
        return sent


@pytest.mark.postgresql
def test_every_acknowledged_turn_survives_a_killed_database_and_server(cluster, tmp_path):  # noqa: F811
    installation = Installation(tmp_path, cluster.url)
    stopping = threading.Event()

    def waiting():
        return list((tmp_path / "data" / "spool").glob("*.batch"))

    def progress(agents):
        marks = [len(agent.acknowledged) + 50 for agent in agents]
        wait_for(
            lambda: all(len(agent.acknowledged) >= mark for agent, mark in zip(agents, marks, strict=True))
        )

    def stored():
        with psycopg.connect(installation.env["DATABASE_URL"]) as database:
            turn_ids = [row[0] for row in database.execute("SELECT turn_id FROM turns_turn")]
            assert database.execute("SELECT sum(turns) FROM turns_dailytotal").fetchone() == (len(turn_ids),)
            return sorted(turn_ids)

    try:
        server = installation.serve("--no-jobs", "--workers", "1")
        values_key = installation.start_recording()
        keys, modes = {"stored": values_key}, []
        for mode in ("pointer", "hash_only"):
            fields = {"space_id": installation.space_id, "name": mode, "audience": "customer_agent"}
            source_id = installation.admin.post("/v1/sources", json=fields).json()["source_id"]
            keys[mode] = installation.admin.post(f"/v1/sources/{source_id}/keys", json={}).json()["secret"]
            modes.append({"source_id": source_id, "content_mode": mode})
        installation.configure("recording", {"sources": modes})
        agents = [Agent(key, installation.url, mode) for mode, key in keys.items()]

        with ThreadPoolExecutor(4) as pool:
            try:
                runs = [pool.submit(agent.run, stopping) for agent in agents]
                progress(agents)
                cluster.kill()
                # It has no profile yet, and must learn that its source records digests.
                agents.append(Agent(keys["hash_only"], installation.url, "hash_only"))
                runs.append(pool.submit(agents[-1].run, stopping))
                progress(agents[1:])
                assert waiting()
                assert (
                    installation.client(values_key).post("/v1/turns", json={"turns": [turn()]}).status_code
                    == 503
                )

                cluster.start()
                progress(agents)
                wait_for(lambda: not waiting())

                cluster.kill()
                progress(agents[1:])
                installation.kill(server)
            finally:
                stopping.set()
            for run in runs:
                run.result()

        assert waiting()
        cluster.start()
        installation.serve("--no-jobs", port=installation.url.rpartition(":")[2])
        wait_for(lambda: not waiting())
        assert {turn_id for agent in agents for turn_id in agent.acknowledged} <= set(stored())
        for agent in agents:
            wait_for(agent.flush)
            agent.client.close()
        assert stored() == sorted(turn_id for agent in agents for turn_id in agent.acknowledged)
    finally:
        for process in installation.processes:
            installation.kill(process)

import os
from contextlib import closing

import pytest

from tests.support.installation import Installation, wait_for
from tests.support.records import message, turn

TABLES = [
    "turns_turn",
    "turns_indexentry",
    "conversations_message",
    "access_grant",
    "evidence_seal",
    "approvals_diff",
]


def counts(installation):
    return {table: installation.ask(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}


@pytest.fixture
def original(tmp_path_factory):
    """Always SQLite, so that a run on PostgreSQL is also the move from one to the other."""
    with closing(Installation(tmp_path_factory.mktemp("original"))) as made:
        yield made


def test_restore_brings_everything_back_except_what_was_erased_since(original, installation):
    original.move_clock(days=-1)
    yesterday = original.serve("--no-jobs")
    key = original.start_recording()
    agent, big = original.client(key), {"order": 107505301260286111, "text": "a\0ç"}
    agent.post(
        "/v1/turns", json={"turns": [turn(turn_id="stays", result=big, flags=["error"])]}
    ).raise_for_status()
    agent.post("/v1/batch", json={"items": [message()]}).raise_for_status()
    erased = turn(turn_id="erased", conversation_id="forget-me", flags=["error"])
    agent.post("/v1/turns", json={"turns": [erased]}).raise_for_status()
    original.kill(yesterday)

    original.move_clock(days=0)
    original.run("seal")
    original.serve()
    backup = original.folder / "console.backup"
    original.run("backup", backup)
    assert b"admin@example.com" not in backup.read_bytes()
    request = {"target": "conversation", "conversation_id": "forget-me"}
    admin = original.client(original.admin.headers["Authorization"].split()[1])
    made = admin.post("/v1/forget", json=request, headers={"Idempotency-Key": "k"}).raise_for_status().json()
    wait_for(lambda: admin.get(f"/v1/forget/{made['request_id']}").json()["status"] == "completed")
    journal = original.folder / "data/erasures.json"
    wait_for(lambda: journal.exists() and made["request_id"] in journal.read_text())

    assert "needs the master key" in installation.run("restore", backup, check=False).stderr
    installation.env["NIADRA_MASTER_KEY"] = (original.folder / "data/master.key").read_text()
    cut = original.folder / "cut.backup"
    cut.write_bytes(backup.read_bytes()[:-50])
    assert "damaged or cut short" in installation.run("restore", cut, check=False).stderr
    installation.run("restore", backup, "--erasures", journal)
    assert "in use" in installation.run("restore", backup, check=False).stderr

    assert counts(installation) == counts(original)
    installation.run("verify")
    installation.serve("--no-jobs")
    agent = installation.client(key)
    assert agent.get("/v1/turns/stays").json()["record"]["blobs"]["b:2"]["content"] == big
    assert agent.get("/v1/turns/erased").status_code == 404
    assert agent.post("/v1/turns", json={"turns": [turn(flags=["error"])]}).json()["accepted"] == 1

    if os.environ.get("DATABASE_URL"):
        installation.run("backup", back := installation.folder / "again.backup")
        original.run(
            "restore",
            back,
            NIADRA_DATA_DIR=str(original.folder / "back"),
            NIADRA_MASTER_KEY=installation.env["NIADRA_MASTER_KEY"],
        )

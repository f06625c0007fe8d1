import json
import os
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from tests.support.installation import SET_DJANGO_UP, Installation, manage_after, wait_for
from tests.support.records import message, turn

TABLES = [
    "turns_turn",
    "turns_indexentry",
    "conversations_message",
    "access_grant",
    "evidence_seal",
    "approvals_diff",
]
BIG = {"order": 107505301260286111, "text": "a\0ç"}
EMPTY_THE_CACHE = (
    "from django.core.cache import cache; from django.core.management import call_command;"
    "call_command('createcachetable'); cache.clear()"
)
# Ends a restore as `kill -9` would, once the tables are filled.
KILLED_BEFORE_THE_ERASURES = """
from apps.privacy.erasure import restoring
restoring._reapply = lambda *_: os._exit(9)
"""


def counts(installation):
    return {table: installation.ask(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}


def turn_ids(installation):
    return sorted(turn_id for [turn_id] in installation.ask("SELECT turn_id FROM turns_turn"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Always SQLite, so that a run on PostgreSQL is also the move from one to the other."""
    with closing(Installation(tmp_path_factory.mktemp("original"))) as made:
        made.move_clock(days=-1)
        yesterday = made.serve("--no-jobs")
        made.key = made.start_recording()
        agent = made.client(made.key)
        agent.post("/v1/batch", json={"items": [message()]}).raise_for_status()
        for record in (
            turn(turn_id="stays", result=BIG, flags=["error"]),
            turn(turn_id="erased", conversation_id="after-the-backup", flags=["error"]),
            turn(turn_id="last", conversation_id="before-the-backup"),
        ):
            agent.post("/v1/turns", json={"turns": [record]}).raise_for_status()
        [[made.last_row]] = made.ask("SELECT max(id) FROM turns_turn")
        made.kill(yesterday)

        made.move_clock(days=0)
        made.run("seal")
        server = made.serve()
        admin = made.client(made.admin.headers["Authorization"].split()[1])
        made.journal, made.backup = made.folder / "data/erasures.json", made.folder / "console.backup"

        def erase(conversation_id):
            request = {"target": "conversation", "conversation_id": conversation_id}
            answer = admin.post("/v1/forget", json=request, headers={"Idempotency-Key": conversation_id})
            request_id = answer.raise_for_status().json()["request_id"]
            wait_for(lambda: admin.get(f"/v1/forget/{request_id}").json()["status"] == "completed")
            wait_for(lambda: made.journal.exists() and request_id in made.journal.read_text())

        erase("before-the-backup")
        made.older_journal = shutil.copy(made.journal, made.folder / "older.json")
        admin.post("/v1/export", json={"handle": message()["handles"][0]}).raise_for_status()
        made.run("backup", made.backup)
        erase("after-the-backup")
        made.kill(server)
        made.master_key = (made.folder / "data/master.key").read_text()
        yield made


def test_restore_brings_everything_back_except_what_was_erased_since(original, installation):
    backup = original.backup
    assert b"admin@example.com" not in backup.read_bytes()
    assert "needs the master key" in installation.run("restore", backup, check=False).stderr
    installation.env["NIADRA_MASTER_KEY"] = original.master_key
    cut, other_json = installation.folder / "cut.backup", installation.folder / "other.json"
    cut.write_bytes(backup.read_bytes()[:-50])
    assert "damaged or cut short" in installation.run("restore", cut, check=False).stderr
    other_json.write_text(json.dumps([{"version": 1}]))
    refused = installation.run("restore", backup, "--erasures", other_json, check=False)
    assert "other.json is not a journal of erasures" in refused.stderr

    # The copy that was taken off the machine is behind the data folder's own.
    shutil.copy(original.journal, installation.folder / "data")
    restored = installation.run("restore", backup, "--erasures", original.older_journal)
    assert "applied again: 1." in restored.stdout
    assert "in use" in installation.run("restore", backup, check=False).stderr

    assert counts(installation) == counts(original)
    assert installation.ask("SELECT count(*) FROM privacy_package")[0][0] == 0
    installation.run("verify")
    installation.serve("--no-jobs")
    agent = installation.client(original.key)
    assert agent.get("/v1/turns/stays").json()["record"]["blobs"]["b:2"]["content"] == BIG
    assert agent.get("/v1/turns/erased").status_code == 404
    assert agent.post("/v1/turns", json={"turns": [turn(flags=["error"])]}).json()["accepted"] == 1
    # Scenarios and the scan of builds remember the row numbers of turns that are gone.
    assert installation.ask("SELECT max(id) FROM turns_turn")[0][0] > original.last_row

    with httpx.Client(base_url=installation.url, timeout=90) as browser:
        browser.get("/account/login/")
        form = {"login": "admin@example.com", "password": "wrong"}
        answer = browser.post(
            "/account/login/", data=form, headers={"X-CSRFToken": browser.cookies["csrftoken"]}
        )
        assert answer.status_code == 200

    if os.environ.get("DATABASE_URL"):
        installation.run("backup", again := installation.folder / "again.backup")
        (installation.folder / "back").mkdir()
        with closing(Installation(installation.folder / "back")) as back:
            back.copy_template()
            back.run("restore", again, NIADRA_MASTER_KEY=original.master_key)
            assert counts(back) == counts(installation)
            assert (
                back.ask("SELECT seq FROM sqlite_sequence WHERE name = 'turns_turn'")[0][0]
                > original.last_row
            )
    else:
        statistics = "SELECT * FROM sqlite_stat1 ORDER BY 1, 2"
        assert installation.ask(statistics) == original.ask(statistics)


@pytest.mark.parametrize("finisher", [pytest.param("restore", marks=pytest.mark.one_database), "worker"])
def test_restore_that_was_killed_before_the_erasures_is_finished_later(original, installation, finisher):
    installation.env["NIADRA_MASTER_KEY"] = original.master_key
    installation.copy_template()
    usual, installation.command = (
        installation.command,
        manage_after(SET_DJANGO_UP, KILLED_BEFORE_THE_ERASURES),
    )
    killed = installation.run("restore", original.backup, "--erasures", original.journal, check=False)
    assert (killed.returncode, turn_ids(installation)) == (9, ["erased", "stays"])

    installation.command = usual
    installation.run("shell", "-c", EMPTY_THE_CACHE)
    if finisher == "restore":
        installation.run("restore", original.backup)
    else:
        installation.start("worker")
    wait_for(lambda: installation.ask("SELECT id FROM audit_receipt WHERE action = 'backup.restored'"), 30)
    assert turn_ids(installation) == ["stays"]


@pytest.mark.one_database
def test_backup_of_version_1_still_opens(installation):
    installation.env["NIADRA_MASTER_KEY"] = "the-master-key-of-the-sample-backup"
    installation.move_clock(days=(datetime(2027, 1, 4, tzinfo=UTC) - datetime.now(UTC)).days)
    installation.run("restore", Path(__file__).with_name("version-1.backup"))
    token = installation.run("token", "admin@example.com", "--space", "acme-sandbox").stdout.strip()
    installation.serve("--no-jobs")
    assert "shipped" in installation.client(token).get("/v1/turns/t1").text


@pytest.mark.one_database
def test_backup_that_was_not_told_where_the_installation_is_fails(installation):
    """A scheduled job often lacks the server's environment."""
    installation.copy_template()
    refused = installation.run("backup", "console.backup", check=False)
    assert (refused.returncode, "NIADRA_DATA_DIR" in refused.stderr) == (1, True)
    assert not (installation.folder / "console.backup").exists()

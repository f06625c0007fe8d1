import json
import signal
import stat

import httpx
import psutil
import pytest

from tests.support.agents import converse, sdk_client
from tests.support.installation import wait_for
from tests.support.records import CARD, PHONE, turn


def everything_stored(installation):
    stored = b"".join(path.read_bytes() for path in installation.folder.rglob("*") if path.is_file())
    if url := installation.env.get("DATABASE_URL"):
        import psycopg

        with psycopg.connect(url) as database:
            for (table,) in database.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall():
                stored += repr(database.execute(f'SELECT * FROM "{table}"').fetchall()).encode()
    return stored


def test_acknowledged_turn_survives_a_kill_and_nothing_is_left_in_clear(installation):
    server = installation.serve()
    key = installation.start_recording()
    with sdk_client(key, installation.url) as client:
        turn_id = converse(client, "canary-conversation", f"canary-text, card {CARD}")
    agent = installation.client(key)
    agent.post(
        "/v1/turns",
        json={"turns": [turn(kind="canary-refused"), turn(flags=["error"], task_id="canary-task")]},
    )
    promotion = {"conversation_id": "canary-conversation", "reason": "complaint"}
    agent.post(
        "/v1/turns/promote", json=promotion, headers={"Idempotency-Key": "canary-key"}
    ).raise_for_status()
    agent.get("/v1/canary-path")
    installation.kill(server)

    installation.serve()
    assert "canary-text" in installation.client(key).get(f"/v1/turns/{turn_id}").text
    stored = everything_stored(installation)
    assert turn_id.encode() in stored
    token = installation.admin.headers["Authorization"]
    for secret in ("canary", PHONE[3:], CARD, key[-40:], token[-40:]):
        assert secret.encode() not in stored


@pytest.mark.parametrize("broker", ["embedded", "redis"])
@pytest.mark.one_database
def test_worker_expires_and_seals_on_its_own(installation, broker, request):
    if broker == "redis":
        installation.env["REDIS_URL"] = request.getfixturevalue("redis_url")
    installation.serve("--no-jobs")
    agent = installation.client(installation.start_recording())
    installation.configure("recording", {"sample_rate": 0})
    short, kept = turn(), turn(conversation_id="other", flags=["error"])
    agent.post("/v1/turns", json={"turns": [short, kept]}).raise_for_status()

    installation.move_clock(days=8)
    installation.start("worker")
    # This server's clock has not moved, so only a real deletion hides the turn from it.
    wait_for(lambda: agent.get(f"/v1/turns/{short['turn_id']}").status_code == 404)
    assert agent.get(f"/v1/turns/{kept['turn_id']}").status_code == 200

    def roots():
        return [
            item["data"]
            for item in agent.get("/v1/notifications").json()["items"]
            if item["type"] == "audit.root"
        ]

    wait_for(lambda: len(roots()) >= 8)
    assert sum(root["turns"]["count"] for root in roots()) == 1
    assert "already sealed" in installation.run("seal").stdout
    assert "deleted 0 turns" in installation.run("retain").stdout


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.one_database
def test_serve_restarts_its_jobs_and_leaves_no_orphans(installation, ending):
    server = psutil.Process(installation.serve().pid)
    web = wait_for(lambda: next((child for child in server.children() if child.children()), None))
    [jobs] = [child for child in server.children() if child != web]
    jobs.kill()
    wait_for(lambda: set(server.children()) - {web, jobs})

    family = server.children(recursive=True)
    server.send_signal(ending)

    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(running, family)), seconds=40)


@pytest.mark.one_database
def test_chunked_body_is_read(installation):
    installation.serve("--no-jobs")
    chunks = iter([b'{"turns": [', json.dumps(turn()).encode(), b"]}"])
    assert (
        installation.client(installation.start_recording())
        .post("/v1/turns", content=chunks)
        .json()["accepted"]
        == 1
    )
    assert httpx.get(f"{installation.url}/static/css/tokens.css").status_code == 200


@pytest.mark.one_database
def test_master_key_is_private_and_the_wrong_one_is_refused(installation):
    installation.copy_template()
    first, again = (
        installation.run("bootstrap", "--project", "acme", "--admin", "a@example.com") for _ in range(2)
    )
    assert json.loads(first.stdout)["spaces"] == json.loads(again.stdout)["spaces"]
    assert stat.S_IMODE((installation.folder / "data/master.key").stat().st_mode) == 0o600
    refused = installation.run("serve", check=False, NIADRA_MASTER_KEY="x" * 40)
    assert refused.returncode == 1
    assert "not the master key" in refused.stderr
    assert "Traceback" not in refused.stderr

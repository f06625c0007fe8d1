"""A disk that is really full: a small tmpfs, which only root may mount."""

import errno
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.cluster import Cluster
from tests.support.installation import Installation, wait_for
from tests.support.load import BusyAgent, stored_turn_ids
from tests.support.records import turn


@contextmanager
def small_disk(megabytes):
    # Not under pytest's folder, which PostgreSQL's own user may not enter.
    with tempfile.TemporaryDirectory(prefix="niadra-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=755", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("needs the right to mount a tmpfs")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk):
    with (disk / "ballast").open("wb", buffering=0) as ballast, pytest.raises(OSError) as refusal:
        while True:
            ballast.write(bytes(2**20))
    assert refusal.value.errno == errno.ENOSPC
    yield
    (disk / "ballast").unlink()


@pytest.mark.postgresql
def test_disks_of_postgresql_and_of_the_spool_fill_up(tmp_path, monkeypatch):
    with ExitStack() as stack:
        database_disk, spool_disk = stack.enter_context(small_disk(128)), stack.enter_context(small_disk(8))
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(database_disk))
            cluster = stack.enter_context(closing(Cluster()))
        cluster.start()
        installation = Installation(tmp_path, cluster.url)
        installation.env |= {"NIADRA_DATA_DIR": str(spool_disk), "NIADRA_METRICS_TOKEN": "metrics"}
        stack.callback(installation.kill, installation.serve("--no-jobs", "--workers", "1"))
        values_key = installation.start_recording()
        fields = {"space_id": installation.space_id, "name": "Digests", "audience": "customer_agent"}
        source_id = installation.admin.post("/v1/sources", json=fields).json()["source_id"]
        digests_key = installation.admin.post(f"/v1/sources/{source_id}/keys", json={}).json()["secret"]
        installation.configure(
            "recording", {"sources": [{"source_id": source_id, "content_mode": "hash_only"}]}
        )
        acknowledged = []

        def is_refused(key, mode):
            records = [turn(mode=mode) for _ in range(20)]
            status = installation.client(key).post("/v1/turns", json={"turns": records}).status_code
            assert status in (200, 503)
            if status == 200:
                acknowledged.extend(record["turn_id"] for record in records)
            return status == 503

        def spooled():
            return list(spool_disk.glob("spool/*.batch"))

        def has_panicked():
            """A new segment of the log has no room either, and PostgreSQL ends when it needs one."""
            with suppress(psycopg.Error):
                installation.ask("SELECT pg_switch_wal(), pg_logical_emit_message(true, 'test', '')")
            return cluster.process.poll() is not None

        with (
            BusyAgent(values_key, installation.url) as one,
            BusyAgent(digests_key, installation.url) as other,
        ):
            with full(database_disk):
                wait_for(lambda: is_refused(values_key, "stored"))
                wait_for(lambda: not is_refused(digests_key, "hash_only") and spooled())
                other.wait_for_more()
            wait_for(lambda: not spooled())

            with full(database_disk):
                wait_for(has_panicked)
                assert not is_refused(digests_key, "hash_only")
                with full(spool_disk):
                    assert is_refused(digests_key, "hash_only")
                    assert "niadra_database_up 0" in installation.client("metrics").get("/metrics").text
                    other.wait_for_more()
            cluster.start()
            one.wait_for_more()
        wait_for(lambda: not spooled())

        acknowledged += one.turn_ids + other.turn_ids
        assert stored_turn_ids(installation.admin) == sorted(acknowledged)
        assert installation.ask("SELECT sum(turns) FROM turns_dailytotal") == [(len(acknowledged),)]
        assert installation.ask("SELECT count(*) FROM turns_turnbody") == [(len(acknowledged),)]
        installation.run("verify")


@pytest.mark.sqlite
def test_disk_of_sqlite_fills_up(tmp_path):
    with small_disk(32) as disk, closing(Installation(tmp_path)) as installation:
        installation.env["NIADRA_DATA_DIR"] = str(disk)
        installation.serve()
        key = installation.start_recording()
        sender = installation.client(key)
        with BusyAgent(key, installation.url) as agent, full(disk):
            wait_for(lambda: sender.post("/v1/turns", json={"turns": [turn()]}).status_code == 503)
            agent.wait_for_more()
        assert stored_turn_ids(installation.admin, agent="load") == sorted(agent.turn_ids)
        installation.run("verify")

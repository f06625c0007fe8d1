from tests.support.records import turn


def test_rotation_keeps_the_data_and_retires_the_old_key(installation):
    server = installation.serve("--no-jobs")
    key = installation.start_recording()
    installation.client(key).post("/v1/turns", json={"turns": [turn(turn_id="t1")]}).raise_for_status()
    old_key = (installation.folder / "data/master.key").read_text()

    installation.run("rotate-master-key")
    # The server that still runs has only the old key, and must not wrap a new space's key in it.
    assert installation.admin.post("/v1/projects", json={"name": "Late", "slug": "late"}).status_code == 503
    installation.kill(server)
    assert "not the master key" in installation.run("retain", check=False, NIADRA_MASTER_KEY=old_key).stderr
    assert [path.read_text() for path in installation.folder.glob("data/master.key.*")] == [old_key]

    assert (
        "at least 32"
        in installation.run("rotate-master-key", check=False, NIADRA_NEW_MASTER_KEY="short").stderr
    )
    installation.run("rotate-master-key", NIADRA_NEW_MASTER_KEY="n" * 40)
    installation.env["NIADRA_MASTER_KEY"] = "n" * 40
    installation.serve("--no-jobs")
    assert "shipped" in installation.client(key).get("/v1/turns/t1").text

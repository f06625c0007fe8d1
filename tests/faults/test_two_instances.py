from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.installation import wait_for
from tests.support.load import BusyAgent, stored_turn_ids
from tests.support.records import turn


@pytest.mark.postgresql
def test_two_web_instances_and_two_workers_act_as_one(installation, redis_url):
    installation.env["REDIS_URL"] = redis_url
    installation.serve("--no-jobs")
    key = installation.start_recording()
    installation.configure("recording", {"sample_rate": 1})
    first_url, first = installation.url, installation.client(key)
    installation.serve("--no-jobs")
    second = installation.client(key)
    first.post("/v1/turns", json={"turns": [turn(turn_id="t1")]}).raise_for_status()
    seals = f"SELECT day FROM evidence_seal WHERE chain_id = '{installation.space_id}'"

    with (
        BusyAgent(key, first_url) as one,
        BusyAgent(key, installation.url) as other,
        ThreadPoolExecutor(4) as pool,
    ):
        installation.move_clock(days=3)
        for _ in range(2):
            installation.start("worker")

        def read_until_sealed(client):
            wait_for(
                lambda: client.get("/v1/turns/t1").raise_for_status() and len(installation.ask(seals)) >= 3
            )

        list(pool.map(read_until_sealed, [first, second] * 2))

    assert stored_turn_ids(second, agent="load") == sorted(one.turn_ids + other.turn_ids)
    days = [
        item["data"]["day"]
        for item in first.get("/v1/notifications").json()["items"]
        if item["type"] == "audit.root"
    ]
    assert len(days) == len(set(days)) == len(installation.ask(seals))
    installation.run("verify")

    installation.admin.post(
        f"/v1/sources/{installation.source_id}/revoke", json={"reason": "Leaked"}
    ).raise_for_status()
    assert {client.get("/v1/turns/t1").status_code for client in [first, second] * 8} == {401}

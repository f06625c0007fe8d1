"""The SDK's own runner against a live server."""

import pytest
from moto.server import ThreadedMotoServer
from niadra.models.turns import ReplayCaseRequest, ScenarioFromReport, ScenarioUpdate, TurnBuild
from niadra.replay import Replayer

from apps.replay.models import Judgement
from tests.replay import shop
from tests.replay.support import niadra_replay
from tests.support.agents import sdk_client
from tests.support.records import CARD


@pytest.fixture
def client(live_world):
    client = sdk_client(live_world.agent.credential, live_world.url)
    yield client
    client.close()


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    s3 = shop.s3_client(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    s3.create_bucket(Bucket="turns")
    yield s3
    server.stop()


def recorded_scenario(world, client, **options):
    shop.record(world.agent.credential, world.url, "c-1", **options)
    return client.api.scenario_from_report(ScenarioFromReport(conversation_id="c-1"))


def test_command_exits_by_the_verdict(live_world, client):
    text = f"My card is {CARD} and my password is hunter2. Where is my order?"
    scenario_id = recorded_scenario(live_world, client, text=text).scenario_id

    code, verdict = niadra_replay(live_world, scenario_id)
    assert (code, verdict["verdict"], verdict["completed"]) == (0, "pass", 5)
    assert [one["passed"] for one in verdict["assertions"]] == [5] * 5
    assert Judgement.objects.get().divergent_executions == 0

    code, verdict = niadra_replay(live_world, scenario_id, "good_agent", "NEW_PROMPT")
    assert (code, verdict["verdict"]) == (2, "pin_mismatch")

    code, verdict = niadra_replay(
        live_world, scenario_id, "careless_agent", "NEW_PROMPT", "--vary", "prompts"
    )
    assert (code, verdict["verdict"]) == (1, "regression")
    assert verdict["baseline_run_id"] == str(Judgement.objects.get(number=1).run_id)


@pytest.mark.one_database
def test_pointers_are_read_by_the_runner_alone_and_a_corrupted_one_is_an_error(
    live_world, client, s3, caplog, monkeypatch
):
    live_world.configure("recording", content_mode="pointer")
    scenario = recorded_scenario(live_world, client, s3=s3)
    keys = [item["Key"] for item in s3.list_objects_v2(Bucket="turns")["Contents"]]

    caplog.set_level("INFO", "werkzeug")
    caplog.clear()
    case = client.api.replay_case(
        ReplayCaseRequest(turn_id=scenario.turn_ids[0], build=TurnBuild(pins=shop.BUILD))
    )
    assert {blob.pointer for blob in case.record.blobs.values()} == {f"s3://turns/{key}" for key in keys}
    assert "GET /turns/" not in caplog.text

    monkeypatch.setenv("SHOP_S3_URL", s3.meta.endpoint_url)

    def replay(module):
        code, verdict = niadra_replay(live_world, scenario.scenario_id, module=module)
        return code, verdict["verdict"], verdict["infrastructure_errors"]

    assert replay("shop") == (2, "infrastructure_error", 5)
    assert "GET /turns/" not in caplog.text
    assert replay("shop_with_store") == (0, "pass", 0)
    assert "GET /turns/" in caplog.text

    for key in keys:
        s3.put_object(Bucket="turns", Key=key, Body=b'{"status": "lost"}')
    assert replay("shop_with_store") == (2, "infrastructure_error", 5)


def test_sdk_reads_every_answer(live_world, client):
    scenario = recorded_scenario(live_world, client)
    assert client.api.list_scenarios().items == [client.api.read_scenario(scenario.scenario_id)] == [scenario]
    assert client.api.update_scenario(scenario.scenario_id, ScenarioUpdate(name="Renamed")).version == 2
    run = Replayer(client, shop.good_agent, build=shop.BUILD).run([scenario.scenario_id], runs=1)
    assert client.api.read_scenario_run(run.run_id).summary.scenarios[0].verdict == "pass"
    assert [change.name for change in client.api.changes().items] == ["recording", "features"]

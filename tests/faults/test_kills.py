import psutil
import pytest

from tests.support.installation import SET_DJANGO_UP, free_port, manage_after, wait_for
from tests.support.load import BusyAgent, stored_turn_ids
from tests.support.records import turn

# The sweep then takes seconds, which leaves time to kill it.
SMALL_BATCHES = "from apps.privacy import batches; batches.BATCH = 5"


def assert_each_stored_and_counted_once(installation, agent):
    assert stored_turn_ids(installation.admin, agent="load") == sorted(agent.turn_ids)
    counted = (
        "SELECT sum(turns) FROM turns_dailytotal JOIN turns_cohort c ON c.id = cohort_id WHERE agent = 'load'"
    )
    assert installation.ask(counted) == [(len(agent.turn_ids),)]


def count(installation, table):
    return installation.ask(f"SELECT count(*) FROM {table}")[0][0]


def test_web_processes_are_killed(installation):
    port = free_port()
    server = installation.serve("--no-jobs", port=port)
    with BusyAgent(installation.start_recording(), installation.url) as agent:
        [arbiter] = psutil.Process(server.pid).children()
        wait_for(lambda: count(installation, "turns_turn"))
        for worker in arbiter.children():
            worker.kill()
        agent.wait_for_more(60)
        installation.kill(server)
        installation.serve("--no-jobs", port=port)
        agent.wait_for_more()
    assert_each_stored_and_counted_once(installation, agent)


def test_worker_is_killed_in_mid_sweep(installation):
    installation.move_clock(days=-40)
    old_server = installation.serve("--no-jobs")
    key = installation.start_recording()
    sender, template = installation.client(key), turn(mode="hash_only")
    for batch in range(40):
        turns = [
            template | {"turn_id": f"old-{batch}-{n}", "conversation_id": f"c{batch}"} for n in range(50)
        ]
        sender.post("/v1/turns", json={"turns": turns}).raise_for_status()
    installation.kill(old_server)

    def old_turns():
        return count(installation, "turns_turn WHERE turn_id LIKE 'old-%'")

    installation.move_clock(days=0)
    installation.serve("--no-jobs")
    installation.admin = installation.client(key)
    with BusyAgent(key, installation.url) as agent:
        usual, installation.command = installation.command, manage_after(SET_DJANGO_UP, SMALL_BATCHES)
        worker = installation.start("worker")
        installation.command = usual
        wait_for(lambda: old_turns() < 2000, pause=0.02)
        installation.kill(worker)
        assert old_turns() > 0, "the sweep ended before it could be killed"
        installation.start("worker")
        wait_for(lambda: old_turns() == 0)
    assert_each_stored_and_counted_once(installation, agent)
    assert count(installation, "turns_turnbody") == len(agent.turn_ids)
    installation.run("verify")


@pytest.mark.one_database
def test_redis_is_stopped_and_comes_back_empty(installation):
    port = free_port()

    def last_job():
        return installation.ask("SELECT max(finished_at) FROM core_jobrun")[0][0]

    redis = installation.start_redis(port)
    installation.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
    installation.serve()
    with BusyAgent(installation.start_recording(), installation.url) as agent:
        wait_for(last_job)
        installation.kill(redis)
        stored = count(installation, "turns_turn")
        wait_for(lambda: count(installation, "turns_turn") > stored + 50)
        before = last_job()
        installation.start_redis(port)
    assert_each_stored_and_counted_once(installation, agent)
    wait_for(lambda: last_job() > before, seconds=120)

from dataclasses import asdict

import msgspec
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st
from niadra_mock.replay import scenario_verdict

from apps.replay.models import Run
from apps.replay.verdicts import Execution, Outcome, judge
from tests.replay.support import PINS, report, scenario_of
from tests.support.records import turn

names = st.sampled_from("abc")
executions = st.fixed_dictionaries(
    {
        "status": st.sampled_from(["completed"] * 20 + ["infrastructure_error"] * 3 + ["pin_mismatch"]),
        "outcomes": st.dictionaries(names, st.sampled_from(["pass", "fail", "not_checked"])),
    }
)
tallies = st.tuples(st.integers(0, 200), st.integers(0, 40))


@given(st.lists(st.tuples(executions, st.integers(1, 30)), max_size=8), st.dictionaries(names, tallies))
def test_verdicts_agree_with_the_sdks_emulator(repeated, baseline):
    theirs = [one for one, times in repeated for _ in range(times)]
    ours = [
        Execution(
            "s",
            "t",
            1,
            one["status"],
            assertions=[Outcome(name, "budget", how) for name, how in one["outcomes"].items()],
        )
        for one in theirs
    ]
    assert msgspec.to_builtins(asdict(judge(ours, baseline))) == scenario_verdict(theirs, baseline)


def test_baseline_is_the_last_good_run(world):
    scenario = scenario_of(world)
    runs = [report(world, scenario, outcomes).json() for outcomes in ("ppppp", "ppppf", "fffff", "fffff")]
    assert [run["verdict"] for run in runs] == ["pass", "flaky", "regression", "regression"]
    verdicts = [run["summary"]["scenarios"][0] for run in runs]
    assert [one["baseline_run_id"] for one in verdicts] == [None, runs[0]["run_id"], *[runs[1]["run_id"]] * 2]
    assert [one["needs_paraphrase"] for one in verdicts] == [False, True, False, False]
    assert world.agent.get(f"/v1/scenario-runs/{runs[2]['run_id']}").json() == runs[2]


def test_run_takes_its_worst_scenario(world):
    played, skipped = scenario_of(world), scenario_of(world)
    run = report(world, played, scenario_ids=[played["scenario_id"], skipped["scenario_id"]]).json()
    assert [one["verdict"] for one in run["summary"]["scenarios"]] == ["pass", "infrastructure_error"]
    assert run["verdict"] == "infrastructure_error"


def test_bad_report_is_refused_and_leaves_no_run(world):
    scenario, other = scenario_of(world), scenario_of(world)
    assert report(world, scenario, pins=PINS | {"model": "m2"}).json()["code"] == "pin_mismatch"
    assert report(world, scenario, scenario_ids=["sc_1"]).status_code == 404
    assert (
        "results[0].scenario_id"
        in report(world, scenario, scenario_ids=[other["scenario_id"]]).json()["detail"]
    )
    assert "results[0].turn_id" in report(world, scenario | {"turn_ids": other["turn_ids"]}).json()["detail"]
    assert not Run.objects.exists()


def test_turn_that_cannot_replay_does_not_fail_the_pin_check_of_the_others(world):
    scenario = scenario_of(world, turn(), turn(build={}))
    assert report(world, scenario).json()["verdict"] == "pass"


def test_largest_run_takes_as_many_queries_as_a_small_one(world):
    scenario = scenario_of(world, *(turn() for _ in range(50)))

    def queries(turn_ids, runs):
        outcome = {"id": "a", "kind": "budget", "outcome": "fail", "detail": "over\0"}
        shared = {"scenario_id": scenario["scenario_id"], "status": "completed", "assertions": [outcome]}
        results = [
            shared | {"turn_id": turn_id, "run": run + 1} for turn_id in turn_ids for run in range(runs)
        ]
        with CaptureQueriesContext(connection) as captured:
            [verdict] = report(world, scenario, results=results).json()["summary"]["scenarios"]
        assert verdict["assertions"][0]["failed"] == len(results)
        return len(captured)

    assert queries(scenario["turn_ids"][:1], 5) >= queries(scenario["turn_ids"], 100)

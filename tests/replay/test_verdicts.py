import msgspec
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st
from niadra_mock.replay import scenario_verdict

from apps.replay.models import Run
from apps.replay.verdicts import Baseline, Execution, Outcome, judge
from tests.benchmark import gate
from tests.replay.support import PINS, report, scenario_of
from tests.support.records import turn

# Most of these are about how results are judged. The rest are marked to run on both databases.
pytestmark = pytest.mark.one_database

NEVER_SAY = {"id": "polite", "kind": "lexicon", "args": {"must_not_include": ["no idea"]}}


@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 5), st.integers(0, 200))
def test_statistics_are_the_protocols_against_a_baseline_at_least_as_large(passed, failed, unchecked, extra):
    outcomes = ["pass"] * passed + ["fail"] * failed + ["not_checked"] * (unchecked + 1)
    before = passed + failed + extra
    ours = judge(
        [Execution("s", "t", 1, "completed", assertions=[Outcome("a", "budget", how)]) for how in outcomes],
        ["t"],
        [],
        Baseline({"a": before}, before),
    )
    played = [{"status": "completed", "outcomes": {"a": how}} for how in outcomes]
    [expected] = scenario_verdict(played, {"a": (before, 0)})["assertions"]
    if failed >= 2 and not passed:
        expected |= {"regression": True, "flaky": False}
    assert {name: msgspec.to_builtins(ours.assertions[0])[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("runs", "verdicts"),
    [
        (["ppppp", "f", "fffff", "f" * 20], ["pass", "flaky", "regression", "regression"]),
        (["p", "fffff", "pffff"], ["pass", "regression", "regression"]),
        (["ppppp", "ff", "ppppf"], ["pass", "regression", "flaky"]),
        ([" ".join(["ppppp"] * 5 + ["fffff"])], ["regression"]),
        ([" ".join(["pppff"] * 6)], ["regression"]),
        (["ppppp ppppp", "ppppp xxxxx", "ppppp"], ["pass", "infrastructure_error", "infrastructure_error"]),
        (["fffff xxxxx"], ["regression"]),
        (["fxxxx", "ffxxx", "pfxxx"], ["infrastructure_error", "regression", "flaky"]),
        (["nnnnn"], ["infrastructure_error"]),
    ],
)
def test_a_build_that_fails_or_shows_nothing_does_not_pass(world, runs, verdicts):
    scenario = scenario_of(world, *(turn() for _ in runs[0].split()), assertions=[NEVER_SAY])
    assert [report(world, scenario, outcomes).json()["verdict"] for outcomes in runs] == verdicts


@pytest.mark.database
def test_run_names_the_turn_that_regressed_and_the_one_that_never_completed(world):
    scenario = scenario_of(world, turn(), turn(), turn(), assertions=[NEVER_SAY])
    [verdict] = report(world, scenario, "ppppp fffff xxxxx").json()["summary"]["scenarios"]
    assert verdict["assertions"][0]["regressed_turn_ids"] == scenario["turn_ids"][1:2]
    assert [one["completed"] for one in verdict["turns"]] == [5, 5, 0]
    assert not verdict["needs_paraphrase"]


def test_scenario_without_assertions_does_not_pass(world):
    assert (
        report(world, scenario_of(world, turn(calls=[], blobs={}))).json()["verdict"]
        == "infrastructure_error"
    )


@pytest.mark.database
def test_baseline_is_the_last_run_that_passed_with_everything_checked(world):
    scenario = scenario_of(world)
    runs = [report(world, scenario, outcomes).json() for outcomes in ("ppppp", "ppppf", "ppppn", "ppppx")]
    runs.append(report(world, scenario, divergent_calls=1).json())
    runs.append(report(world, scenario | {"assertions": scenario["assertions"][:1]}).json())
    runs.append(report(world, scenario, "fffff").json())
    assert [run["verdict"] for run in runs] == ["pass", "flaky", *["pass"] * 4, "regression"]
    verdicts = [run["summary"]["scenarios"][0] for run in runs]
    assert [one["baseline_run_id"] for one in verdicts] == [None, *[runs[0]["run_id"]] * 6]
    assert [one["needs_paraphrase"] for one in verdicts[:3]] == [False, True, False]
    assert world.agent.get(f"/v1/scenario-runs/{runs[-1]['run_id']}").json() == runs[-1]


def test_simulated_gate_catches_a_broken_turn_and_spares_a_slightly_flaky_agent():
    assert gate.share_failing(broken=1.0, flaky=0.02, runs=5, builds=100) == 1
    assert gate.share_failing(broken=0.0, flaky=0.02, runs=5, builds=100) <= 0.02


def test_run_takes_its_worst_scenario(world):
    played, skipped = scenario_of(world), scenario_of(world)
    run = report(world, played, scenario_ids=[played["scenario_id"], skipped["scenario_id"]]).json()
    assert [one["verdict"] for one in run["summary"]["scenarios"]] == ["pass", "infrastructure_error"]
    assert run["verdict"] == "infrastructure_error"


@pytest.mark.database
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
    assert report(world, scenario, "fffff xxxxx").json()["verdict"] == "regression"


@pytest.mark.database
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


def test_denial_check_that_passed_only_because_the_tool_diverged_is_no_pass(world):
    denial = {"id": "denial", "kind": "no_denial_with_results", "args": {"lang": "en"}}
    scenario = scenario_of(world, turn(), assertions=[denial, NEVER_SAY])
    run = report(world, scenario, divergent_calls=1).json()
    assert run["verdict"] == "infrastructure_error"
    page = world.pages().get(f"/s/acme-sandbox/scenarios/{scenario['scenario_id']}/runs/{run['run_id']}/")
    assert "cannot show whether it denies" in page.text
    assert report(world, scenario).json()["verdict"] == "pass"

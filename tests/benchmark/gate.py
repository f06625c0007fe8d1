"""How often the replay gate fails a build, by seeded simulation: `./run test -s tests/benchmark/gate.py`."""

import random

from apps.replay.verdicts import Baseline, Execution, Outcome, judge

TURNS, ASSERTIONS = [f"t{number}" for number in range(6)], "abc"


def share_failing(*, broken, flaky, runs, builds):
    """Every check fails with the chance `flaky`, but one assertion on one turn with `broken` if that is higher."""
    chance = random.Random(f"{broken} {flaky} {runs}")
    passes = dict.fromkeys(ASSERTIONS, len(TURNS) * runs)

    def outcomes(turn):
        rates = {name: max(flaky, broken * ((turn, name) == ("t0", "a"))) for name in ASSERTIONS}
        return {name: "fail" if chance.random() < rate else "pass" for name, rate in rates.items()}

    failing = 0
    for _ in range(builds):
        played = [(turn, outcomes(turn)) for turn in TURNS for _run in range(runs)]
        executions = [
            Execution(
                "s",
                turn,
                1,
                "completed",
                assertions=[Outcome(name, "lexicon", how) for name, how in own.items()],
            )
            for turn, own in played
        ]
        failing += judge(executions, TURNS, [], Baseline(passes, runs)).verdict == "regression"
    return failing / builds


def test_print_the_table():
    for broken, flaky in [(1, 0.02), (0.8, 0.02), (0.5, 0.02), (0, 0.01), (0, 0.02), (0, 0.05)]:
        shares = [
            share_failing(broken=broken, flaky=flaky, runs=runs, builds=1000) for runs in (2, 5, 10, 20)
        ]
        print(f"| {broken:.0%} | {flaky:.0%} |", *(f"{one:.1%} |" for one in shares))
        assert broken < 1 or min(shares) == 1

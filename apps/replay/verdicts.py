"""The statistics that tell a regression from noise."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Annotated, Literal

from msgspec import Meta, Struct

from apps.core.wire import Count, Id, Wire
from apps.replay.assertions import MAX_ASSERTIONS, AssertionId, Kind
from apps.replay.models import Verdict
from apps.turns.records.record import TurnId

LEAST_FAILURES = 2
LEAST_DROP = 0.2
SIGNIFICANCE = 0.05

Remark = Annotated[str, Meta(max_length=500)]
# Passes and failures.
Tally = tuple[int, int]


class Outcome(Wire, gc=False):
    id: AssertionId
    kind: Kind
    outcome: Literal["pass", "fail", "not_checked"]
    detail: Remark | None = None


class Execution(Wire):
    """One turn, played once."""

    scenario_id: Id
    turn_id: TurnId
    run: Annotated[int, Meta(ge=1, le=100)]
    status: Literal["completed", "pin_mismatch", "infrastructure_error"]
    case_id: Id | None = None
    paraphrase: bool = False
    assertions: Annotated[list[Outcome], Meta(max_length=MAX_ASSERTIONS)] = []
    divergent_calls: Count = 0
    latency_ms: Count | None = None
    error: Remark | None = None


class AssertionStats(Struct):
    id: str
    passed: int
    failed: int
    not_checked: int
    baseline_passed: int
    baseline_failed: int
    drop: float
    p_value: float
    regression: bool
    flaky: bool


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    completed: int
    infrastructure_errors: int
    pin_mismatches: int
    needs_paraphrase: bool
    assertions: list[AssertionStats]


def judge(executions: Sequence[Execution], baseline: Mapping[str, Tally]) -> Finding:
    statuses = Counter(execution.status for execution in executions)
    outcomes: Counter[tuple[str, str]] = Counter()
    for execution in executions:
        if execution.status == "completed":
            outcomes.update({one.id: one.outcome for one in execution.assertions}.items())
    assertions = [
        _stats(name, outcomes, baseline.get(name)) for name in sorted({name for name, _outcome in outcomes})
    ]

    if statuses["pin_mismatch"]:
        verdict = Verdict.PIN_MISMATCH
    elif not statuses["completed"]:
        verdict = Verdict.INFRASTRUCTURE_ERROR
    elif any(one.regression for one in assertions):
        verdict = Verdict.REGRESSION
    else:
        verdict = Verdict.FLAKY if any(one.flaky for one in assertions) else Verdict.PASS
    return Finding(
        verdict=verdict,
        completed=statuses["completed"],
        infrastructure_errors=statuses["infrastructure_error"],
        pin_mismatches=statuses["pin_mismatch"],
        needs_paraphrase=any(one.passed and one.failed for one in assertions),
        assertions=assertions,
    )


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=Verdict.values.index)


def _stats(name: str, outcomes: Counter[tuple[str, str]], baseline: Tally | None) -> AssertionStats:
    passed, failed = now = outcomes[name, "pass"], outcomes[name, "fail"]
    # With no earlier run to go by, the recording counts as passing every time.
    before = baseline or (passed + failed, 0)
    drop = round(_pass_rate(before) - _pass_rate(now), 6)
    p_value = round(_chance_of_failing_so_often(before, now), 6)
    regression = failed >= LEAST_FAILURES and drop >= LEAST_DROP and p_value < SIGNIFICANCE
    return AssertionStats(
        name,
        *now,
        outcomes[name, "not_checked"],
        *before,
        drop,
        p_value,
        regression,
        failed > 0 and not regression,
    )


def _pass_rate(tally: Tally) -> float:
    return tally[0] / sum(tally) if any(tally) else 1.0


def _chance_of_failing_so_often(before: Tally, now: Tally) -> float:
    """Fisher's one-sided exact test, in integers so that every machine rounds it alike."""
    (passed_before, failed_before), (passed, failed) = before, now
    if not failed:
        return 1.0
    tables = comb(sum(before) + sum(now), sum(now))
    ways = comb(failed_before + failed, failed) * comb(passed_before + passed, passed)
    tail = 0
    # Each step moves one failure from the baseline to this run. Its count follows from the last one's.
    while ways:
        tail += ways
        failed, passed_before = failed + 1, passed_before + 1
        ways = ways * (passed * failed_before) // (failed * passed_before)
        passed, failed_before = passed - 1, failed_before - 1
    return tail / tables

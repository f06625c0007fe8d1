"""The statistics that tell a regression from noise."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import comb
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from apps.core.wire import Count, Id, Wire
from apps.replay.assertions import MAX_ASSERTIONS, Assertion, AssertionId, Kind
from apps.replay.models import Verdict
from apps.turns.records.record import TurnId

LEAST_FAILURES = 2
LEAST_DROP = 0.2
SIGNIFICANCE = 0.05

Remark = Annotated[str, Meta(max_length=500)]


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


class AssertionStats(Struct, omit_defaults=True):
    """One assertion over all its turns. It is a regression if it is one there, or on any single turn."""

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
    # The turns on which it is a regression by itself.
    regressed_turn_ids: list[str] = []


class TurnStats(Struct):
    turn_id: str
    completed: int
    # The executions in which a call had no recorded answer, and the most such calls in one of them.
    divergent_executions: int
    divergent_calls: int


@dataclass(frozen=True)
class Baseline:
    """A run in which everything passed. The empty one stands for the recording."""

    # By assertion id, over all its turns.
    passes: Mapping[str, int] = field(default_factory=dict)
    runs: int = 0


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    completed: int
    infrastructure_errors: int
    pin_mismatches: int
    needs_paraphrase: bool
    assertions: list[AssertionStats]
    turns: list[TurnStats]
    # It passed with every execution completed, every assertion checked and no call diverged.
    is_baseline: bool


def judge(
    executions: Sequence[Execution],
    turn_ids: Sequence[str],
    assertions: Sequence[Assertion],
    baseline: Baseline,
) -> Finding:
    statuses = Counter(execution.status for execution in executions)
    played: dict[str, list[Execution]] = {turn_id: [] for turn_id in turn_ids}
    # By assertion id and turn id, how often each outcome came.
    outcomes: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for execution in executions:
        if execution.status == "completed":
            played[execution.turn_id].append(execution)
            for name, outcome in _outcomes_of(execution, assertions).items():
                outcomes[name][execution.turn_id][outcome] += 1
    stats = [_stats(name, outcomes[name], baseline) for name in sorted(outcomes)]
    turns = [_turn_stats(turn_id, own) for turn_id, own in played.items()]
    crashed = {execution.turn_id for execution in executions if execution.status == "infrastructure_error"}
    is_undecided = any(
        # With no real pass, neither an empty one nor one failure among crashes proves anything.
        not counts["pass"] and (counts["empty_pass"] or (counts["fail"] and turn_id in crashed))
        for by_turn in outcomes.values()
        for turn_id, counts in by_turn.items()
    )

    if statuses["pin_mismatch"]:
        verdict = Verdict.PIN_MISMATCH
    elif any(one.regression for one in stats):
        verdict = Verdict.REGRESSION
    elif is_undecided or not (all(played.values()) and any(one.passed or one.failed for one in stats)):
        verdict = Verdict.INFRASTRUCTURE_ERROR
    else:
        verdict = Verdict.FLAKY if any(one.flaky for one in stats) else Verdict.PASS
    has_gaps = (
        statuses["infrastructure_error"]
        or any(one.not_checked for one in stats)
        or any(turn.divergent_executions for turn in turns)
    )
    return Finding(
        verdict=verdict,
        completed=statuses["completed"],
        infrastructure_errors=statuses["infrastructure_error"],
        pin_mismatches=statuses["pin_mismatch"],
        needs_paraphrase=any(
            counts["pass"] and counts["fail"] for by_turn in outcomes.values() for counts in by_turn.values()
        ),
        assertions=stats,
        turns=turns,
        is_baseline=verdict == Verdict.PASS and not has_gaps,
    )


def _outcomes_of(execution: Execution, assertions: Sequence[Assertion]) -> dict[str, str]:
    """What the runner left out was not checked."""
    outcomes = {one.id: "not_checked" for one in assertions if one.turn_id in (None, execution.turn_id)}
    for one in execution.assertions:
        # A call that diverged gets an empty answer, and the runner lets any denial pass when no tool found anything.
        is_empty = execution.divergent_calls and (one.kind, one.outcome) == ("no_denial_with_results", "pass")
        outcomes[one.id] = "empty_pass" if is_empty else one.outcome
    return outcomes


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=Verdict.values.index)


def _turn_stats(turn_id: str, completed: list[Execution]) -> TurnStats:
    divergent = [execution.divergent_calls for execution in completed if execution.divergent_calls]
    return TurnStats(turn_id, len(completed), len(divergent), max(divergent, default=0))


def _stats(name: str, by_turn: Mapping[str, Counter[str]], baseline: Baseline) -> AssertionStats:
    runs = baseline.runs if name in baseline.passes else 0
    regressed = [turn_id for turn_id, counts in by_turn.items() if _compare(counts, runs).is_regression]
    counts = sum(by_turn.values(), Counter[str]())
    overall = _compare(counts, baseline.passes.get(name, 0))
    regression = overall.is_regression or bool(regressed)
    return AssertionStats(
        id=name,
        passed=counts["pass"],
        failed=counts["fail"],
        not_checked=counts["not_checked"] + counts["empty_pass"],
        baseline_passed=overall.baseline_passed,
        baseline_failed=0,
        drop=overall.drop,
        p_value=overall.p_value,
        regression=regression,
        flaky=counts["fail"] > 0 and not regression,
        regressed_turn_ids=regressed,
    )


class _Comparison(NamedTuple):
    baseline_passed: int
    drop: float
    p_value: float
    is_regression: bool


def _compare(counts: Counter[str], baseline_passed: int) -> _Comparison:
    passed, failed = counts["pass"], counts["fail"]
    checked = passed + failed
    # A baseline of fewer executions would make even a certain failure look like chance. Like the recording,
    # it counts as passing as often as this run was checked.
    baseline_passed = max(baseline_passed, checked)
    if not failed:
        return _Comparison(baseline_passed, 0.0, 1.0, is_regression=False)
    drop = round(1 - passed / checked, 6)
    # Fisher's one-sided exact test. The baseline has no failure, so this is the chance that all fall in this run.
    p_value = round(comb(checked, failed) / comb(baseline_passed + checked, failed), 6)
    significant = drop >= LEAST_DROP and p_value < SIGNIFICANCE
    return _Comparison(
        baseline_passed, drop, p_value, failed >= LEAST_FAILURES and (significant or not passed)
    )

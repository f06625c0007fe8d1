from apps.core.jobs import every
from apps.otel import evaluated_turns, sampling, trails, unused


@every(seconds=5)
def find_evaluated_turns() -> None:
    evaluated_turns.find_evaluated_turns()


@every(seconds=60)
def settle_samples() -> None:
    sampling.settle_samples()


@every(seconds=600)
def sweep_span_traces() -> None:
    trails.delete_expired_trails()
    unused.delete_old_counts()

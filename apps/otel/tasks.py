from apps.core.jobs import every
from apps.otel import sampling, trails, unused


@every(seconds=60)
def settle_samples() -> None:
    sampling.settle_samples()


@every(seconds=600)
def sweep_span_traces() -> None:
    trails.delete_expired_trails()
    unused.delete_old_counts()

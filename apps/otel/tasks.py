from apps.core.jobs import every
from apps.otel import sampling


@every(seconds=60)
def settle_samples() -> None:
    sampling.settle_samples()

from apps.core.jobs import every
from apps.evidence.sealing import seal_all


@every(seconds=300)
def seal() -> None:
    seal_all()

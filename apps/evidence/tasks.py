from apps.core.jobs import every
from apps.evidence import checks
from apps.evidence.sealing import seal_all
from apps.evidence.stamping import stamp_seals


@every(seconds=300)
def seal() -> None:
    seal_all()


@every(seconds=60)
def stamp() -> None:
    stamp_seals()


@every(seconds=300)
def check_sealed_days() -> None:
    checks.run_routine()


@every(seconds=2)
def check_requested_days() -> None:
    checks.run_requested()

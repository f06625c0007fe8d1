from apps.core.jobs import every
from apps.measurement import settling


@every(seconds=15)
def settle_totals() -> None:
    settling.settle_all()


@every(seconds=3600)
def forget_old_slots() -> None:
    settling.forget_old_slots()

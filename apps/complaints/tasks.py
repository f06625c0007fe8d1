from apps.complaints import referrals
from apps.core.jobs import every


@every(seconds=2)
def settle_referrals() -> None:
    referrals.settle()


@every(seconds=60)
def forget_erased() -> None:
    referrals.forget_erased()

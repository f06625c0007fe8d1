from apps.complaints import referrals
from apps.core.jobs import every


@every(seconds=2)
def settle_referrals() -> None:
    referrals.settle()

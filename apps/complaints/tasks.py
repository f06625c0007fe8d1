from apps.complaints import mail, referrals
from apps.core.jobs import every


@every(seconds=2)
def settle_referrals() -> None:
    referrals.settle()


@every(seconds=5)
def send_referral_mail() -> None:
    mail.send_due()

from apps.approvals import notices
from apps.core.jobs import every


@every(seconds=5)
def send_notices() -> None:
    notices.send_due()

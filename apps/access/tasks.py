from apps.access.services import decisions
from apps.core.jobs import every


@every(seconds=60)
def apply_due_requests() -> None:
    decisions.apply_due()

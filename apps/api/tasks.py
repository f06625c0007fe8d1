from apps.api.idempotency import forget_old_answers
from apps.core.jobs import every


@every(seconds=3600)
def forget_answers() -> None:
    forget_old_answers()

from apps.core.jobs import every
from apps.scores import joining


@every(seconds=5)
def join_scores() -> None:
    joining.join_due_scores()

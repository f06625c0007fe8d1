from apps.core.jobs import every
from apps.problems import grouping


@every(seconds=5)
def group_failures() -> None:
    grouping.group_failures()

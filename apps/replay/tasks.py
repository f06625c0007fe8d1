from apps.core.jobs import every
from apps.replay import builds


@every(seconds=15)
def follow_builds() -> None:
    builds.follow_builds()

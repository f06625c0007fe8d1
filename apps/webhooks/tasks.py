from apps.core.jobs import every
from apps.webhooks import feed


@every(seconds=3600)
def prune_feed() -> None:
    feed.prune()

from celery import shared_task

from apps.webhooks import feed


@shared_task
def prune_feed() -> None:
    feed.prune()

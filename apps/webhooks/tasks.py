from apps.core.jobs import every
from apps.webhooks import outbox, services


@every(seconds=2)
def deliver() -> None:
    outbox.deliver_due()


@every(seconds=3600)
def prune() -> None:
    services.prune()

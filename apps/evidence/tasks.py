from celery import shared_task

from apps.evidence.sealing import seal_all


@shared_task
def seal() -> None:
    seal_all()

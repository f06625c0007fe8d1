from celery import shared_task

from apps.audit.actors import system
from apps.privacy.sweep import sweep_all


@shared_task
def retain() -> None:
    sweep_all(actor=system("retention"))

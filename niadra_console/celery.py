import os

from celery import Celery

from apps.core.jobs import SCHEDULE

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")

app = Celery("niadra_console")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(CELERY_BEAT_SCHEDULE=SCHEDULE)
app.autodiscover_tasks()

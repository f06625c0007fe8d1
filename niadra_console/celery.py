import os

from celery import Celery

from apps.core.jobs import SCHEDULE

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
# Celery prefers variables such as CELERY_BROKER_URL to our settings. Any that are set are meant for another
# application.
for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]

app = Celery("niadra_console")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.update(CELERY_BEAT_SCHEDULE=SCHEDULE)
app.autodiscover_tasks()

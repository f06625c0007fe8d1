"""The Celery app and its schedule.

Every task is an idempotent sweep over database state. Nothing is enqueued by a request, a lost message
loses nothing, and any number of workers may each run their own beat.
"""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")

SECONDS_BETWEEN_RUNS = {
    "apps.privacy.tasks.retain": 300,
    "apps.evidence.tasks.seal": 300,
    "apps.webhooks.tasks.prune_feed": 3600,
    "apps.api.tasks.forget_answers": 3600,
    "apps.console.tasks.clear_sessions": 3600,
}

app = Celery("niadra_console")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.beat_schedule = {
    task: {"task": task, "schedule": seconds, "options": {"expires": seconds}}
    for task, seconds in SECONDS_BETWEEN_RUNS.items()
}
app.autodiscover_tasks()

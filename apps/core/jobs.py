"""Schedules background jobs. Each job finds its work in the database, and is safe to repeat.

Requests never enqueue anything. So intake does not need the broker, a lost message loses no work, and any
number of workers may each run their own schedule.
"""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import wraps
from typing import Any

from celery import shared_task
from django.apps import apps
from django.utils import timezone

# Celery beat's schedule, filled as the apps' `tasks` modules are imported.
SCHEDULE: dict[str, dict[str, Any]] = {}

# A job's finish is recorded at most this often, or frequent jobs would keep an idle database writing.
_NOTE_STEP = timedelta(seconds=30)
_noted: dict[str, datetime] = {}


def every(*, seconds: int) -> Callable[[Callable[[], None]], Any]:
    def schedule(job: Callable[[], None]) -> Any:
        name, running = f"{job.__module__}.{job.__name__}", threading.Lock()
        SCHEDULE[name] = {"task": name, "schedule": seconds, "options": {"expires": max(seconds, 30)}}

        @wraps(job)
        def run() -> None:
            # A run is skipped while the previous one goes on, so that a slow job cannot fill all the worker's
            # threads.
            if running.acquire(blocking=False):
                try:
                    job()
                    _note_finish(name)
                finally:
                    running.release()

        return shared_task(run, name=name)

    return schedule


def _note_finish(name: str) -> None:
    now = timezone.now()
    if name not in _noted or abs(now - _noted[name]) >= _NOTE_STEP:
        # Looked up late, because the Celery app imports this module before Django is set up.
        apps.get_model("core", "JobRun").objects.update_or_create(name=name, defaults={"finished_at": now})
        _noted[name] = now

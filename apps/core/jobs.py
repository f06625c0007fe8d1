"""Background jobs. Each is an idempotent sweep over database state.

Nothing is enqueued by a request, so intake never needs the broker, a lost message loses nothing, and any
number of workers may each run their own beat.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import shared_task

# Celery beat's schedule, filled as the apps' `tasks` modules are imported.
SCHEDULE: dict[str, dict[str, Any]] = {}


def every(*, seconds: int) -> Callable[[Callable[[], None]], Any]:
    def schedule(job: Callable[[], None]) -> Any:
        name, running = f"{job.__module__}.{job.__name__}", threading.Lock()
        SCHEDULE[name] = {"task": name, "schedule": seconds, "options": {"expires": max(seconds, 30)}}

        @wraps(job)
        def run() -> None:
            # A long run must not fill every thread of the worker with its own repeats.
            if running.acquire(blocking=False):
                try:
                    job()
                finally:
                    running.release()

        return shared_task(run, name=name)

    return schedule

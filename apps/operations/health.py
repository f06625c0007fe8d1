"""Checks whether the database answers and the background jobs are running."""

from datetime import timedelta

from django.db import Error, connection
from django.utils import timezone

from apps.core.models import JobRun

# Both run every 5 minutes.
ESSENTIAL_JOBS = ("apps.privacy.tasks.retain", "apps.evidence.tasks.seal")
SILENCE = timedelta(minutes=3)
OVERDUE = timedelta(hours=1)
_STARTED_AT = timezone.now()


def database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True


def jobs_have_stopped() -> bool:
    """Is true if no job has finished for 3 minutes, or if retention or sealing has not finished for an hour."""
    now = timezone.now()
    finished = dict(JobRun.objects.values_list("name", "finished_at"))
    latest = max(finished.values(), default=_STARTED_AT)
    return now - latest > SILENCE or any(
        now - finished.get(job, _STARTED_AT) > OVERDUE for job in ESSENTIAL_JOBS
    )

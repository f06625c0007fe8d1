from django.core.management import call_command

from apps.core.jobs import every


@every(seconds=3600)
def clear_sessions() -> None:
    call_command("clearsessions")

from django.core.management import call_command

from apps.core import stash
from apps.core.jobs import every


@every(seconds=3600)
def clear_sessions() -> None:
    call_command("clearsessions")


@every(seconds=300)
def clear_stash() -> None:
    stash.delete_expired()

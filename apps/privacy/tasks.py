from apps.audit.actors import system
from apps.core.jobs import every
from apps.privacy.drops import run_drops
from apps.privacy.erasure.job import erase_what_is_due
from apps.privacy.erasure.mentions import find_mentions
from apps.privacy.second_pass import run_second_pass
from apps.privacy.sweep import sweep_all


@every(seconds=300)
def retain() -> None:
    sweep_all(actor=system("retention"))


@every(seconds=2)
def erase() -> None:
    erase_what_is_due()


@every(seconds=2)
def search_for_mentions() -> None:
    find_mentions()


@every(seconds=2)
def drop_values() -> None:
    run_drops()


@every(seconds=2)
def second_pass() -> None:
    run_second_pass()

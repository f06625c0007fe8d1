from apps.audit.actors import system
from apps.core.jobs import every
from apps.operations.backup import erasure_journal, restoring


@every(seconds=5)
def journal_erasures() -> None:
    erasure_journal.update()


@every(seconds=60)
def finish_restore() -> None:
    restoring.finish(actor=system("restore"))

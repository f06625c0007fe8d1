from apps.core.jobs import every
from apps.operations.backup import erasure_journal


@every(seconds=5)
def journal_erasures() -> None:
    erasure_journal.update()

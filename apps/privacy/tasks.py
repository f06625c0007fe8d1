from apps.audit.actors import system
from apps.core.jobs import every
from apps.privacy.sweep import sweep_all


@every(seconds=300)
def retain() -> None:
    sweep_all(actor=system("retention"))

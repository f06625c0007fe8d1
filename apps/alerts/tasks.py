from apps.alerts import telling, watching
from apps.core.jobs import every


@every(seconds=15)
def check() -> None:
    watching.check_all()


@every(seconds=5)
def send_mail() -> None:
    telling.send_mail()


@every(seconds=3600)
def prune() -> None:
    watching.prune()

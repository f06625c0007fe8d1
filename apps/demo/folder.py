"""The demo's data folder. A secret file marks the folder as the demo's, and the sign-in links contain it."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.management import CommandError


def _marker() -> Path:
    return settings.DATA_DIR / "demo.secret"


def demo_secret() -> str:
    """Returns the demo's secret, or an empty string in a real installation."""
    return _marker().read_text() if _marker().exists() else ""


@contextmanager
def claimed(*, emptied: bool) -> Iterator[None]:
    database = Path(str(settings.DATABASES["default"]["NAME"]))
    if not _marker().exists():
        if database.exists():
            raise CommandError(
                f"{settings.DATA_DIR} holds a database that is not the demo's. Set NIADRA_DEMO_DIR to another folder."
            )
        _marker().touch(mode=0o600)
        _marker().write_text(secrets.token_hex(10))
    with _marker().open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(f"A demo is already running on {settings.DATA_DIR}. Stop it first.") from None
        for suffix in ("", "-wal", "-shm") if emptied else ():
            Path(f"{database}{suffix}").unlink(missing_ok=True)
        yield

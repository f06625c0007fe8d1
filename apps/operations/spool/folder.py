"""The spool's folder, which a machine's web processes share. It has a file for each batch, and one of totals."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import msgspec
from django.conf import settings

from apps.core.errors import Unavailable
from apps.core.files import DRAFT_SUFFIX, durable_file, sync_folder

MAX_BYTES = 512 * 2**20
# A file takes whole blocks, however little it holds.
_BLOCK = 4096
_LEDGER_SIZE = 128


@dataclass(frozen=True)
class SpoolState:
    files: int
    bytes: int
    # In seconds; 0 when nothing waits.
    oldest_age: float
    # Turns that were acknowledged, then dropped for a revocation or an erasure, since the folder was made.
    discarded: int
    # Files that were set aside because they would not open.
    unreadable: int


class _Ledger(msgspec.Struct):
    version: int = 1
    # This saves measuring the folder on each write. After a crash it can be wrong until `recount` runs.
    used: int = 0
    discarded: int = 0


def spool_state() -> SpoolState:
    if not _folder().is_dir():
        return SpoolState(0, 0, 0.0, 0, 0)
    with _ledger() as ledger:
        files, discarded = waiting(), ledger.discarded
    age = (time.time_ns() - _written_at(files[0])) / 1e9 if files else 0.0
    unreadable = len(list(_folder().glob("*.unreadable")))
    return SpoolState(len(files), sum(map(_size, files)), max(age, 0.0), discarded, unreadable)


def append(data: bytes) -> None:
    """Returns once the file would survive a power cut."""
    folder = _folder()
    if not folder.is_dir():
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)
    with _ledger() as ledger:
        if ledger.used + _in_blocks(len(data)) > MAX_BYTES:
            raise Unavailable("The database is down and the spool is full. Try again.", retry_after=5)
        path = folder / f"{time.time_ns():020}-{len(data)}-{uuid4().hex}.batch"
        with durable_file(path, replace=True) as file:
            file.write(data)
        ledger.used += _in_blocks(len(data))


def waiting() -> list[Path]:
    """Oldest first."""
    return sorted(_folder().glob("*.batch"), key=lambda file: file.name)


def has_waiting() -> bool:
    return any(_folder().glob("*.batch"))


def remove(file: Path, *, discarded: int) -> None:
    with _ledger() as ledger:
        file.unlink()
        ledger.used = max(ledger.used - _in_blocks(_size(file)), 0)
        ledger.discarded += discarded


def set_aside(file: Path) -> None:
    file.rename(file.with_suffix(".unreadable"))


def recount() -> None:
    with _ledger() as ledger:
        for draft in _folder().glob(f"*{DRAFT_SUFFIX}"):
            draft.unlink()
        ledger.used = sum(_in_blocks(_size(file)) for file in waiting())


@contextmanager
def drain_lock() -> Iterator[bool]:
    """Takes the lock for draining. It yields False if another process is draining already."""
    with open(_folder() / "drain.lock", "wb", opener=_private) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            yield True


@contextmanager
def _ledger() -> Iterator[_Ledger]:
    """Yields the totals, locked against other threads and processes, and saves any change to them.

    The file is rewritten in place, which works even when the disk is full.
    """
    descriptor = _private(_folder() / "ledger.json", os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        ledger = _Ledger()
        with suppress(msgspec.DecodeError):
            ledger = msgspec.json.decode(os.read(descriptor, _LEDGER_SIZE), type=_Ledger)
        before = msgspec.structs.replace(ledger)
        yield ledger
        # Creating the file's content does need free space, so it is written only on a change. That lets the
        # metrics be read on a full disk.
        if ledger != before:
            os.pwrite(descriptor, msgspec.json.encode(ledger).ljust(_LEDGER_SIZE), 0)
    finally:
        os.close(descriptor)


def _folder() -> Path:
    return settings.DATA_DIR / "spool"


def _written_at(file: Path) -> int:
    return int(file.name.split("-")[0])


def _size(file: Path) -> int:
    return int(file.name.split("-")[1])


def _in_blocks(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)

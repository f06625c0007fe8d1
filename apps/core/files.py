"""Files that survive a power cut. The settings use this too, so it imports nothing of Django."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

# Ends the name of an unfinished file, which only a crash leaves behind.
DRAFT_SUFFIX = "draft"


@contextmanager
def durable_file(path: Path, *, replace: bool = False) -> Iterator[BinaryIO]:
    """It appears whole or not at all, with mode 0600. Without `replace`, only the first writer succeeds."""
    descriptor, name = mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=f".{DRAFT_SUFFIX}")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if replace:
            draft.replace(path)
        else:
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Syncing a file does not save its name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

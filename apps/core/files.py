"""Writes files that survive a power cut. The settings import this module, so it must not import Django."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

# The suffix of a file that is still being written. Only a crash leaves one behind.
DRAFT_SUFFIX = "draft"


@contextmanager
def durable_file(path: Path, *, replace: bool = False) -> Iterator[BinaryIO]:
    """Writes a file, with mode 0600, that appears complete or not at all.

    Without `replace`, it raises FileExistsError if the file is already there.
    """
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
    """Saves the folder's entries to disk. Syncing a new file saves its content, but not its name."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

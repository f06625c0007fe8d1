"""Reads and writes the backup file.

The file has a line that names its format, a random id, and then encrypted MessagePack parts. Each part is
encrypted with its number, and an empty part marks the end, so that a damaged or truncated file is noticed.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings

from apps.core.crypto.vault import Unreadable, master_vault
from apps.core.errors import Invalid
from apps.core.files import durable_file

MAGIC = b"niadra-console backup 2\n"
# The first part of version 1 has no `counters`.
_READABLE = (MAGIC, b"niadra-console backup 1\n")
_LENGTH = struct.Struct(">I")
_ID_SIZE = 16


def write(path: Path, parts: Iterable[Any]) -> None:
    vault, backup_id = master_vault(settings.MASTER_KEY), os.urandom(_ID_SIZE)
    with durable_file(path) as file:
        file.write(MAGIC + backup_id)
        for number, part in enumerate(chain(parts, [None])):
            payload = vault.encrypt(msgspec.msgpack.encode(part), f"backup:{backup_id.hex()}:{number}")
            file.write(_LENGTH.pack(len(payload)) + payload)


def read(path: Path) -> Iterator[Any]:
    vault, size = master_vault(settings.MASTER_KEY), path.stat().st_size
    with path.open("rb") as file:
        if file.read(len(MAGIC)) not in _READABLE:
            raise Invalid("", f"{path} is not a backup that this version can read.")
        backup_id = file.read(_ID_SIZE)
        for number in count():
            try:
                [length] = _LENGTH.unpack(file.read(_LENGTH.size))
                data = vault.decrypt(file.read(min(length, size)), f"backup:{backup_id.hex()}:{number}")
            except (Unreadable, struct.error):
                cause = "is damaged or cut short" if number else "needs the master key that it was made with"
                raise Invalid("", f"{path} {cause}.") from None
            if (part := msgspec.msgpack.decode(data)) is None:
                return
            yield part

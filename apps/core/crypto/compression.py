"""Compresses payloads before they are encrypted. Every format that was released must stay readable."""

import threading
from pathlib import Path

import zstandard

PLAIN = b"\x01"
# This format uses a dictionary of the words that records often repeat. Stored payloads need that dictionary,
# so it must never change.
WITH_DICTIONARY = b"\x02"
# This is the same format without the four bytes that start every zstd frame.
HEADLESS = b"\x03"

# Past this the dictionary gains little.
_SMALL = 8192
_DICTIONARY = Path(__file__).with_name("records.zdict").read_bytes()


class _Codecs(threading.local):
    """Holds zstandard's contexts for each thread, because they are slow to create and not thread-safe."""

    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_DICTIONARY)
        # Higher levels save up to a tenth of the bytes, and take a fifth of intake's time for it.
        self.large = zstandard.ZstdCompressor(level=1)
        self.small = zstandard.ZstdCompressor(level=1, dict_data=dictionary, write_dict_id=False)
        self.plain_reader = zstandard.ZstdDecompressor()
        self.dictionary_reader = zstandard.ZstdDecompressor(dictionary)


_codecs = _Codecs()


def compress(data: bytes) -> tuple[bytes, bytes]:
    """The byte that names the format, and the data in that format."""
    if len(data) > _SMALL:
        return PLAIN, _codecs.large.compress(data)
    return HEADLESS, _codecs.small.compress(data).removeprefix(zstandard.FRAME_HEADER)


def decompress(version: bytes, compressed: bytes) -> bytes:
    """Raises `KeyError` for a format that a later release added."""
    reader, head = {
        PLAIN: (_codecs.plain_reader, b""),
        WITH_DICTIONARY: (_codecs.dictionary_reader, b""),
        HEADLESS: (_codecs.dictionary_reader, zstandard.FRAME_HEADER),
    }[version]
    return reader.decompress(head + compressed)

"""How a payload is compressed. Each format stays readable for ever."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import brotli
import zstandard

PLAIN_ZSTD = b"\x01"
# With a dictionary of the words that frames and events repeat. It is part of the format, so it never changes.
RECORD_ZSTD = b"\x02"
# About a tenth smaller than zstd on a few kilobytes of JSON, and too slow for much more.
BROTLI = b"\x03"

_MOST_FOR_BROTLI = 8192
_RECORD_DICTIONARY = Path(__file__).with_name("records.zdict").read_bytes()
_RECORD_OPENINGS = (b'{"record":', b'{"type":"event"')

_Codec = Callable[[bytes], bytes]


class _Codecs(threading.local):
    """zstandard's contexts are not thread-safe, and costly to make."""

    def __init__(self) -> None:
        dictionary = zstandard.ZstdCompressionDict(_RECORD_DICTIONARY)
        self.compressors: dict[bytes, _Codec] = {
            PLAIN_ZSTD: zstandard.ZstdCompressor(level=1).compress,
            RECORD_ZSTD: zstandard.ZstdCompressor(
                level=6, dict_data=dictionary, write_dict_id=False
            ).compress,
            BROTLI: partial(brotli.compress, quality=5, lgwin=16),
        }
        self.decompressors: dict[bytes, _Codec] = {
            PLAIN_ZSTD: zstandard.ZstdDecompressor().decompress,
            RECORD_ZSTD: zstandard.ZstdDecompressor(dictionary).decompress,
            BROTLI: brotli.decompress,
        }


_codecs = _Codecs()


def compress(data: bytes) -> tuple[bytes, bytes]:
    """The byte that names the format, and the data in that format."""
    if data.startswith(_RECORD_OPENINGS):
        version = RECORD_ZSTD
    else:
        version = BROTLI if len(data) <= _MOST_FOR_BROTLI else PLAIN_ZSTD
    return version, _codecs.compressors[version](data)


def decompress(version: bytes, compressed: bytes) -> bytes:
    return _codecs.decompressors[version](compressed)

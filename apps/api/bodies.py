"""Reads a request's body within size limits, so that no request can use much memory."""

import gzip
import io
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

import zstandard
from django.http import HttpRequest

from apps.core.errors import Invalid, RateLimited, TooLarge

MIB = 2**20
LARGE = MIB
# Each process handles at most two large bodies at once, because parsing one takes several times its size in
# memory.
_large_bodies = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Limits:
    sent: int = MIB
    decoded: int = MIB
    code: str = "too_large"


@contextmanager
def body_of(request: HttpRequest, limits: Limits) -> Iterator[bytes]:
    with ExitStack() as slots:
        reader = _Reader(limits, slots)
        body = reader.read(request, limits.sent, "as sent")
        encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower()
        if encoding not in ("", "identity"):
            try:
                body = reader.read(_decoding(body, encoding), limits.decoded, "once decoded")
            except (OSError, EOFError, zlib.error, zstandard.ZstdError):
                raise Invalid("body", f"not valid {encoding} data") from None
        yield body


class _Reader:
    def __init__(self, limits: Limits, slots: ExitStack) -> None:
        self.limits, self.slots, self.has_slot = limits, slots, False

    def read(self, stream: Any, limit: int, when: str) -> bytes:
        data: bytes = stream.read(min(LARGE, limit) + 1)
        if LARGE < len(data) <= limit:
            self._take_slot()
            data += stream.read(limit + 1 - len(data))
        if len(data) > limit:
            raise TooLarge(f"The body is over {limit // MIB} MiB {when}.", code=self.limits.code)
        return data

    def _take_slot(self) -> None:
        if self.has_slot:
            return
        if not _large_bodies.acquire(blocking=False):
            raise RateLimited("Too many large bodies at once.", retry_after=2)
        self.slots.callback(_large_bodies.release)
        self.has_slot = True


def _decoding(body: bytes, encoding: str) -> IO[bytes] | gzip.GzipFile:
    if encoding == "gzip":
        return gzip.GzipFile(fileobj=io.BytesIO(body))
    if encoding == "zstd":
        return zstandard.ZstdDecompressor(max_window_size=32 * MIB).stream_reader(
            body, read_across_frames=True
        )
    raise Invalid("header.Content-Encoding", "expected gzip, zstd or none")

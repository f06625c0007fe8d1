"""Reads a request's body within size limits, so that no request can use much memory."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import zstandard
from django.http import HttpRequest
from zlib_ng import gzip_ng, zlib_ng

from apps.core.errors import Invalid, RateLimited, TooLarge

MIB = 2**20
LARGE, _SMALL = MIB, 32 * 1024
# Each process handles at most two large bodies at once, because parsing one takes several times its size in
# memory.
_large_bodies = threading.BoundedSemaphore(2)
_BAD_DATA: Any = (OSError, EOFError, zlib_ng.error, zstandard.ZstdError)
# zstandard's reader ends in silence when a frame is cut short. So a frame of ours follows the body, and its text comes
# out only if the body was whole. The text repeats so that its frame does not hold it as it is.
_ZSTD_END = os.urandom(8) * 16
_ZSTD_END_FRAME = zstandard.compress(_ZSTD_END)


@dataclass(frozen=True)
class Limits:
    sent: int = MIB
    decoded: int = MIB
    code: str = "too_large"


@contextmanager
def body_of(request: HttpRequest, limits: Limits) -> Iterator[bytes]:
    with ExitStack() as slots:
        reader = _Reader(limits, slots)
        reader.admit(_size_of(request), limits.sent, "as sent")
        body = request.body if can_be_read_again(request) else request.read()
        encoding = request.META.get("HTTP_CONTENT_ENCODING", "").strip().lower()
        if encoding not in ("", "identity"):
            try:
                body = reader.decoded(body, encoding)
            except _BAD_DATA:
                raise Invalid("body", f"not valid {encoding} data") from None
        yield body


def can_be_read_again(request: HttpRequest) -> bool:
    """A small body stays with its request."""
    return _size_of(request) <= _SMALL


def _size_of(request: HttpRequest) -> int:
    """Django reads no more than this. `serve` sets it to what really arrived."""
    return int(request.META.get("CONTENT_LENGTH") or 0)


class _Reader:
    def __init__(self, limits: Limits, slots: ExitStack) -> None:
        self.limits, self.slots, self.has_slot = limits, slots, False

    def decoded(self, body: bytes, encoding: str) -> bytes:
        if encoding == "gzip":
            return self._read(gzip_ng.GzipFile(fileobj=io.BytesIO(body)))
        if encoding == "zstd":
            zstd = zstandard.ZstdDecompressor(max_window_size=32 * MIB)
            return self._read(zstd.stream_reader(body + _ZSTD_END_FRAME, read_across_frames=True), _ZSTD_END)
        raise Invalid("header.Content-Encoding", "expected gzip, zstd or none")

    def _read(self, stream: Any, end: bytes = b"") -> bytes:
        limit, data = self.limits.decoded, b""
        for most in (min(LARGE, limit), limit):
            data += stream.read(most + len(end) + 1 - len(data))
            self.admit(size := len(data) - len(end), limit, "once decoded")
            if size <= most:
                break
        if not data.endswith(end):
            raise EOFError
        return data.removesuffix(end)

    def admit(self, size: int, limit: int, when: str) -> None:
        if size > limit:
            raise TooLarge(f"The body is over {limit // MIB} MiB {when}.", code=self.limits.code)
        if size > LARGE:
            self._take_slot()

    def _take_slot(self) -> None:
        if self.has_slot:
            return
        if not _large_bodies.acquire(blocking=False):
            raise RateLimited("Too many large bodies at once.", retry_after=2)
        self.slots.callback(_large_bodies.release)
        self.has_slot = True

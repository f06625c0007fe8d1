"""Receives whole request bodies on the event loop, so that a slow sender never occupies a thread.

Bodies stay in memory, because nothing may reach a disk before it is masked.
"""

import asyncio
import io
import logging
from collections.abc import Awaitable, Callable
from typing import Any

logger = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[dict[str, Any]]]

MIB = 2**20
# One byte more than any route takes, so that the route sees that a body is too large and says so itself.
MOST_KEPT = 64 * MIB + 1
# The rest of such a body is read and thrown away, or its sender would see a reset instead of that answer.
MOST_READ = MOST_KEPT + 32 * MIB
# Bodies over `SMALL` share this much. A smaller one is never refused for want of room.
MOST_IN_MEMORY, SMALL = 256 * MIB, MIB // 4
GRACE_SECONDS = 20
SLOWEST_BYTES_A_SECOND = 16 * 1024


class Cut(Exception):
    """The request was not received whole. Senders retry both statuses."""

    def __init__(self, status: int, reason: str) -> None:
        self.status, self.reason = status, reason


class Uploads:
    """All the bodies that one process holds."""

    def __init__(self) -> None:
        self._sizes: dict[io.BytesIO, int] = {}
        # Oldest first.
        self._arriving: dict[io.BytesIO, asyncio.Timeout] = {}

    async def receive(self, receive: Receive) -> io.BytesIO:
        """Pass the result to `release` when the request has been answered."""
        body = io.BytesIO()
        try:
            async with asyncio.timeout(GRACE_SECONDS) as deadline:
                self._arriving[body] = deadline
                await self._fill(body, receive, deadline)
        except BaseException as error:
            self.release(body)
            if isinstance(error, TimeoutError):
                logger.warning("A request was cut off because its body came too slowly.")
                raise Cut(408, "The body came too slowly.") from None
            raise
        finally:
            self._arriving.pop(body, None)
        body.seek(0)
        return body

    def release(self, body: io.BytesIO) -> None:
        self._sizes.pop(body, None)

    async def _fill(self, body: io.BytesIO, receive: Receive, deadline: asyncio.Timeout) -> None:
        read = 0
        while read <= MOST_READ:
            message = await receive()
            if message["type"] == "http.disconnect" or body not in self._arriving:
                raise Cut(408, "The body did not arrive whole.")
            chunk = message.get("body", b"")
            read += len(chunk)
            body.write(chunk[: MOST_KEPT - body.tell()])
            if read > SMALL:
                self._sizes[body] = body.tell()
                self._make_room(body)
            if not message.get("more_body"):
                return
            deadline.reschedule((deadline.when() or 0) + len(chunk) / SLOWEST_BYTES_A_SECOND)

    def _make_room(self, body: io.BytesIO) -> None:
        """Cuts off older uploads first, so that stalled senders cannot keep a working one out."""
        while sum(self._sizes.values()) > MOST_IN_MEMORY:
            oldest = next(one for one in self._arriving if one in self._sizes)
            if oldest is body:
                raise Cut(429, "Too many large bodies at once.")
            deadline = self._arriving.pop(oldest)
            self.release(oldest)
            if not deadline.expired():
                deadline.reschedule(0)

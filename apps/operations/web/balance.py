"""Keeps the busy connections spread over the web processes.

A connection stays with whichever process happened to accept it. Senders keep theirs open, so a few of them can
fill one process while another has nothing to do.
"""

import time
from multiprocessing.sharedctypes import RawArray

BUSY_SECONDS = 2


class Balance:
    """Make it before the processes are forked. Each then counts in a slot of its own."""

    def __init__(self, processes: int) -> None:
        self._counts = RawArray("i", processes)
        self._last_used: dict[object, float] = {}
        self.slot = 0

    def should_move(self, connection: object) -> bool:
        """Counts a request, and says whether to close its connection afterwards. The sender then opens another."""
        self._last_used[connection] = time.monotonic()
        self._counts[self.slot] = own = len(self._last_used)
        if moves := own - min(self._counts) >= max(2, own // 4):
            self.forget(connection)
        return moves

    def forget(self, connection: object) -> None:
        self._last_used.pop(connection, None)
        self._counts[self.slot] = len(self._last_used)

    def forget_idle(self) -> None:
        since = time.monotonic() - BUSY_SECONDS
        self._last_used = {one: used for one, used in self._last_used.items() if used > since}
        self._counts[self.slot] = len(self._last_used)

"""gunicorn's event-loop worker, with what it lacks for facing the network with no proxy."""

import os
import resource
import sys
from contextlib import suppress
from typing import Any

from gunicorn.asgi.protocol import ASGIProtocol
from gunicorn.workers import gasgi

from apps.operations.web.balance import Balance

FIRST_HEADERS_SECONDS = 20
_open: set["_Connection"] = set()


class _Connection(ASGIProtocol):
    """gunicorn limits the wait for a connection's later requests, but not for its first."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        _open.add(self)
        self._first_headers = self.worker.loop.call_later(FIRST_HEADERS_SECONDS, self._close_if_unused)

    def connection_lost(self, exc: Exception | None) -> None:
        _open.discard(self)
        self.worker.balance.forget(self)
        self._first_headers.cancel()
        super().connection_lost(exc)

    async def _serve_http_request(self, *arguments: Any) -> Any:
        if self.worker.balance.should_move(self):
            self._keepalive = 0
        return await super()._serve_http_request(*arguments)

    def _close_if_unused(self) -> None:
        if self.req_count <= 1:
            self.close_if_idle()

    def close_if_idle(self) -> None:
        if self._awaiting_request:
            self._keepalive_timeout()


def keep_to_one_core(slot: int, processes: int) -> None:
    """Gives this process a core of its own, if there is exactly one for each.

    Its threads run one at a time anyway, and handing a request to a thread on another core is slower. With any
    other number of cores, the kernel chooses better.
    """
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) == processes:
        # A service manager may forbid the call.
        with suppress(OSError):
            os.sched_setaffinity(0, [cores[slot]])


class Worker(gasgi.ASGIWorker):
    slot = 0

    @staticmethod
    def give_slot(arbiter: Any, worker: "Worker") -> None:
        """Runs just before the fork. A process that replaces another takes its slot."""
        taken = {other.slot for other in arbiter.WORKERS.values()}
        worker.slot = min(set(range(arbiter.app.options["workers"])) - taken, default=0)

    def notify(self) -> None:
        super().notify()
        self.balance.forget_idle()

    def init_process(self) -> None:
        gasgi.ASGIProtocol = _Connection
        self.balance: Balance = self.app.balance
        self.balance.slot = self.slot
        keep_to_one_core(self.slot, self.app.options["workers"])
        # Each connection is an open file, and the usual limit of 1,024 is easy to fill.
        with suppress(ValueError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        super().init_process()

    async def _shutdown(self) -> None:
        """Idle connections would otherwise hold up every stop for the whole grace period."""
        for connection in list(_open):
            connection.close_if_idle()
        await super()._shutdown()

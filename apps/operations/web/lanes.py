"""The threads in which Django answers."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from apps.core.db.deadlines import set_query_deadline


class _Task(NamedTuple):
    work: Callable[[], Any]
    done: asyncio.Future[Any]


class Lane:
    """Up to so many threads that work for an event loop. Only the loop's own thread may use it.

    Work goes to the thread that finished last, whose memory and database session are still in the processor's
    cache. A `ThreadPoolExecutor` takes its threads in turn.
    """

    def __init__(self, name: str, threads: int, query_seconds: int) -> None:
        self._name, self._unstarted, self._query_seconds = name, threads, query_seconds
        self._idle: list[SimpleQueue[_Task]] = []
        self._waiting: deque[_Task] = deque()

    def run(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        """If the future is cancelled before a thread is free, the work is not done."""
        task = _Task(work, asyncio.get_running_loop().create_future())
        if not self._idle and self._unstarted:
            inbox: SimpleQueue[_Task] = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
            self._unstarted -= 1
            self._idle.append(inbox)
        if self._idle:
            self._idle.pop().put(task)
        else:
            self._waiting.append(task)
        return task.done

    def _serve(self, inbox: SimpleQueue[_Task]) -> None:
        set_query_deadline(self._query_seconds)
        while True:
            self._do(inbox.get(), inbox)

    def _do(self, task: _Task, inbox: SimpleQueue[_Task]) -> None:
        try:
            report, outcome = task.done.set_result, task.work()
        except BaseException as error:
            report, outcome = task.done.set_exception, error

        def finish() -> None:
            self._take_back(inbox)
            if not task.done.cancelled():
                report(outcome)

        # The loop is closed when the process is stopping.
        with suppress(RuntimeError):
            task.done.get_loop().call_soon_threadsafe(finish)

    def _take_back(self, inbox: SimpleQueue[_Task]) -> None:
        while self._waiting:
            if not (task := self._waiting.popleft()).done.cancelled():
                inbox.put(task)
                return
        self._idle.append(inbox)

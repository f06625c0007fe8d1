import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.core.db.deadlines import query_deadline
from apps.operations.web.lanes import Lane


def run(happen):
    """In a thread, because a browser test may have left an event loop running in this one."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, asyncio.wait_for(happen(), 10)).result()


def test_work_waits_for_a_free_thread_and_is_skipped_if_its_caller_left():
    async def happen():
        lane, go_on, done = Lane("test", 2, 8), threading.Event(), []
        running = [lane.run(go_on.wait) for _ in range(2)]
        waiting = [lane.run(lambda name=name: done.append(name)) for name in "abc"]
        await asyncio.sleep(0.05)
        assert done == []
        running[0].cancel()
        waiting[1].cancel()
        go_on.set()
        await asyncio.gather(running[1], waiting[0], waiting[2])
        assert sorted(done) == ["a", "c"]
        # Both threads are free again, or this would never end.
        both = threading.Barrier(2)
        await asyncio.gather(lane.run(both.wait), lane.run(both.wait))

    run(happen)


def test_a_failure_reaches_the_caller_and_the_thread_goes_on():
    async def happen():
        lane = Lane("test", 1, 8)
        with pytest.raises(ZeroDivisionError):
            await lane.run(lambda: 1 / 0)
        assert await lane.run(query_deadline) == 8

    run(happen)

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.operations.web import uploads
from apps.operations.web.uploads import MIB, Cut, Uploads


def sender(*chunks, stalls=False):
    messages = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]

    async def receive():
        if not messages and stalls:
            await asyncio.Event().wait()
        return messages.pop(0) if messages else {"type": "http.request"}

    return receive


def test_stalled_upload_makes_room_for_a_working_one_and_memory_is_given_back(monkeypatch):
    monkeypatch.setattr(uploads, "MOST_IN_MEMORY", 3 * MIB)

    async def happen():
        held = Uploads()
        stalled = asyncio.create_task(held.receive(sender(b"x" * 2 * MIB, stalls=True)))
        await asyncio.sleep(0)
        working = await held.receive(sender(b"y" * MIB, b"y" * MIB))
        with pytest.raises(Cut):
            await stalled
        with pytest.raises(Cut) as refused:
            await held.receive(sender(b"z" * 2 * MIB))
        assert (refused.value.status, working.read()) == (429, b"y" * 2 * MIB)
        held.release(working)
        assert len((await held.receive(sender(b"z" * 3 * MIB))).read()) == 3 * MIB

    # In a thread, because a browser test may have left an event loop running in this one.
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, happen()).result()

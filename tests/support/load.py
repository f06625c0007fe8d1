"""An agent that keeps talking through the real SDK while a test breaks something."""

import threading
import time
from itertools import count

from niadra import phone

from tests.support.agents import BUILD, sdk_client
from tests.support.installation import wait_for
from tests.support.records import PHONE


class BusyAgent:
    def __init__(self, key, url):
        self.client = sdk_client(key, url)
        self.turn_ids = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._talk)

    def __enter__(self):
        self._thread.start()
        self.wait_for_more()
        return self

    def __exit__(self, error_type, *_):
        """Afterwards the server has acknowledged every turn in `turn_ids`."""
        self._stopping.set()
        self._thread.join()
        if not error_type:
            wait_for(lambda: self.client.flush(10), seconds=180)
            assert self.client.turns.dropped == 0
        self.client.close()

    def wait_for_more(self, turns=30):
        wanted = len(self.turn_ids) + turns
        wait_for(lambda: len(self.turn_ids) >= wanted)

    def _talk(self):
        for number in count():
            if self._stopping.is_set():
                return
            with (
                self.client.conversation(
                    f"load-{id(self)}-{number}", subject=phone(PHONE), agent_id="load"
                ) as chat,
                chat.turn(build=BUILD) as frame,
            ):
                frame.tool_call("find_order", {"order": number}).result({"status": "shipped"})
            self.turn_ids.append(frame.turn_id)
            # The SDK's queue holds 2,000 turns, and drops the oldest beyond that.
            time.sleep(0.02 if self.client.turns.pending < 500 else 1)


def stored_turn_ids(api, **search):
    found, cursor = [], None
    while True:
        page = api.post(
            "/v1/turns/search", json={"tier": "any", "limit": 200, "cursor": cursor, **search}
        ).json()
        found += [item["turn_id"] for item in page["items"]]
        if not (cursor := page["next_cursor"]):
            return sorted(found)

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection
from niadra import phone
from niadra.models.signals import LegalHoldCreate, LegalHoldRelease

from apps.conversations.models import Conversation
from apps.conversations.selectors import conversation_key
from apps.privacy.erasure import job, run_erasures
from apps.privacy.models import Erasure
from apps.turns.models import Turn
from tests.support.agents import converse, sdk_client
from tests.support.installation import wait_for
from tests.support.privacy import CUSTOMER, Officer
from tests.support.records import PHONE, message, turn


def ciphertexts(folder):
    """A piece of each encrypted cell that an erasure must leave in no file."""
    with closing(sqlite3.connect(folder / "console.sqlite3")) as database:
        cells = (
            "frame FROM turns_turnbody",
            "payload FROM conversations_message",
            "payload FROM conversations_handlelink",
        )
        return [cell[:32] for place in cells for (cell,) in database.execute(f"SELECT {place}")]


def test_sdk_holds_and_forgets_and_the_servers_own_jobs_leave_nothing_in_any_file(installation):
    installation.serve()
    key = installation.start_recording("track", "context", "replay", "admin")
    folder, on_sqlite = installation.folder / "data", not installation.server_url
    with sdk_client(key, installation.url) as client:
        turn_id = converse(client, "c-1")
        pieces = ciphertexts(folder) if on_sqlite else []
        hold = client.api.create_legal_hold(LegalHoldCreate(handle=phone(PHONE), reason="Case 2041"))
        assert (hold.scope, hold.status) == ("handle", "active")
        erasure = client.admin.forget(handle=phone(PHONE))
        wait_for(lambda: client.admin.forget_status(erasure.request_id).status == "completed")
        assert client.api.read_turn(turn_id)

        assert (
            client.api.release_legal_hold(hold.hold_id, LegalHoldRelease(reason="Closed")).status
            == "released"
        )
        wait_for(lambda: client.admin.forget_status(erasure.request_id).erased["turns"] == 1)
    assert installation.client(key).get(f"/v1/turns/{turn_id}").status_code == 404

    def pieces_left():
        files = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        return [piece for piece in pieces if piece in files]

    assert bool(pieces) == on_sqlite
    wait_for(lambda: not pieces_left())


def at_once(*acts):
    def run(act):
        try:
            return act()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(acts)) as pool:
        return list(pool.map(run, acts))


def test_two_workers_on_one_erasure_count_each_turn_once(live_world, monkeypatch):
    monkeypatch.setattr(job, "BATCH", 3)
    live_world.agent.send(*(turn() for _ in range(30)))
    Officer(live_world).request(conversation_id="conversation-1")
    at_once(run_erasures, run_erasures)
    erasure = Erasure.objects.get()
    assert (erasure.status, erasure.erased["turns"], Turn.objects.count()) == ("completed", 30, 0)
    assert erasure.receipt["statement"]["revision"] == 1


@pytest.mark.postgresql
def test_hold_crosses_two_halves_of_a_link_that_arrive_together(live_world):
    Officer(live_world).hold(handle=CUSTOMER)
    first, second = live_world.key("track"), live_world.key("track")
    for number in range(15):
        named = message(conversation_id=f"c{number}")
        aliased = message(
            conversation_id=f"c{number}",
            conversation_aliases=[f"t{number}"],
            handles=[],
            object_refs=["order:shop:1"],
        )
        answers = at_once(
            lambda item=named: first.send_events(item), lambda item=aliased: second.send_events(item)
        )
        assert [answer.json()["accepted"] for answer in answers] == [1, 1]
    halves = [conversation_key(live_world.space, f"{side}{number}") for side in "ct" for number in range(15)]
    assert Conversation.objects.filter(pk__in=halves, held=True).count() == 30

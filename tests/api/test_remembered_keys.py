"""Live routes start with the key as it was last read. No change to it may be missed, even by the next request."""

import gzip
import json
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from apps.audit.actors import operator
from apps.audit.models import DayOfUse, Receipt
from apps.conversations.models import Message
from apps.operations.spool.recent_keys import recent_keys
from apps.spaces.models import Key
from apps.spaces.services.keys import revoke_key
from apps.spaces.services.sources import edit_source, revoke_source
from apps.turns.models import Turn
from tests.recall.support import ANA, company, context, said, send
from tests.support.records import turn
from tests.support.world import World

# Inside a test's own transaction the key would be read first, as it is on SQLite.
pytestmark = pytest.mark.django_db(transaction=True)

REQUESTS = {
    "turn": lambda key: key.send(turn()),
    "refused turn": lambda key: key.send(turn(conversation_id=None)),
    "message": lambda key: key.send_events(said("Hello", "now")),
    "heartbeat": lambda key: key.send_events(
        {"type": "heartbeat", "window_start": timezone.now().isoformat(), "sent": 1}
    ),
    "pack": lambda key: key.post("/v1/context", {"subject": ANA, "conversation_id": "now"}),
    "read that makes no query": lambda key: key.post("/v1/context", {}),
    "bad body": lambda key: key.post("/v1/context", b"{"),
}


@pytest.fixture
def world():
    return World()


@pytest.fixture
def chat(world):
    send(company(world).voice, said("The secret word"))
    return world.chat


def remembered(key):
    """The first request notes the key's use, which changes its row."""
    for _ in range(2):
        key.post("/v1/context", {})
    assert recent_keys.in_use(key.credential).reading
    return Key.objects.get(id=recent_keys.in_use(key.credential).id)


def written():
    reads = Receipt.objects.filter(action="history.read")
    return Turn.objects.count(), Message.objects.count(), reads.count()


def test_the_first_request_after_a_revocation_is_refused_and_does_nothing(world, chat):
    before = written()
    for name, ask in REQUESTS.items():
        key = world.key("track", "context", source=chat.source)
        revoke_key(remembered(key), reason="It leaked", actor=operator())
        assert (name, ask(key).status_code) == (name, 401)
    remembered(chat)
    revoke_source(chat.source, reason="The contract ended", actor=operator())
    assert REQUESTS["pack"](chat).status_code == 401
    assert written() == before
    assert set(chat.source.refusals.values_list("code", flat=True)) == {"key_revoked"}


def test_the_first_request_after_a_change_of_settings_obeys_it(world, chat):
    remembered(chat)
    assert "secret word" in context(chat)["text"]
    edit_source(chat.source, {"purposes": []}, actor=operator())
    assert "text" not in context(chat)

    remembered(chat)
    world.configure("recording", content_mode="hash_only")
    assert chat.send(turn()).json()["errors"][0]["code"] == "content_mode_refused"

    remembered(chat)
    world.configure("features", enabled=[])
    assert REQUESTS["message"](chat).status_code == 404
    assert written() == (0, 1, 1)

    # The remembered settings would refuse it. Starting over reads its body a second time.
    remembered(chat)
    world.configure("features", enabled=["turns"])
    body = gzip.compress(json.dumps({"turns": [turn(mode="hash_only")]}).encode())
    assert chat.post("/v1/turns", body, Content_Encoding="gzip").json()["accepted"] == 1
    remembered(chat)
    world.configure("recording", content_mode="stored")
    assert chat.send_events(said("Once")).json()["accepted"] == 1
    assert written() == (1, 2, 1)


def test_a_change_made_with_plain_sql_is_seen_too(chat):
    remembered(chat)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE spaces_key SET scopes = '[]'")
    assert REQUESTS["turn"](chat).status_code == 403
    assert not Turn.objects.exists()


def test_a_remembered_key_expires_and_has_its_use_noted_on_a_new_day(chat):
    midnight = timezone.now().replace(hour=0, minute=0, second=0) + timedelta(days=1)
    Key.objects.update(expires_at=midnight + timedelta(seconds=20))
    with time_machine.travel(midnight - timedelta(seconds=10), tick=False):
        key = remembered(chat)
    with time_machine.travel(midnight + timedelta(seconds=10), tick=False):
        assert REQUESTS["turn"](chat).status_code == 200
        assert DayOfUse.objects.filter(credential=key.id, day=midnight.date()).exists()
        remembered(chat)
    with time_machine.travel(midnight + timedelta(seconds=30), tick=False):
        assert REQUESTS["turn"](chat).status_code == 401


@pytest.mark.postgresql
def test_checking_the_key_takes_no_round_trip_of_its_own(chat, monkeypatch):
    remembered(chat)
    etag, trips, as_one = context(chat)["etag"], [], connection.as_one
    monkeypatch.setattr(
        connection, "as_one", lambda statements: trips.append(statements) or as_one(statements)
    )
    assert context(chat, known_etag=etag)["not_modified"]
    assert "spaces_key" in trips[0][0][0] and "conversations_message" in trips[0][1][0]

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from uuid import UUID

import pytest
import rfc8785
import time_machine
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db import DatabaseError, transaction

from apps.audit.models import Receipt
from apps.core.crypto import merkle
from apps.core.crypto.canonical import raw_digest
from apps.core.crypto.signing import public_key
from apps.evidence.models import Seal, SealLeaves
from apps.evidence.sealing import seal_all
from apps.turns.models import Cohort, IndexEntry
from apps.turns.storage.index import hashed_fields
from tests.support.outsider import index_root
from tests.support.records import turn

NOON = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0) + timedelta(days=1)


def test_root_in_the_feed_is_recomputed_from_the_index_alone(world):
    with time_machine.travel(NOON, tick=False):
        names = ["b", "B", "a-1", "a.1", "A_1", "a0", "0"]
        started_at = "2026-03-10T23:30:00-03:00"
        world.agent.send(*(turn(turn_id=name, flags=["error"], started_at=started_at) for name in names))
        world.agent.send(turn(conversation_id="promoted"), turn(conversation_id="left"))
        world.agent.post("/v1/turns/promote", {"conversation_id": "promoted", "reason": "complaint"})
    with time_machine.travel(NOON + timedelta(days=1)):
        seal_all()
        assert seal_all() == []
        feed = world.agent.get("/v1/notifications").json()["items"]
        rows, cursor = [], ""
        while cursor is not None:
            page = world.agent.get(f"/v1/turns/index/{NOON.date()}", limit=3, cursor=cursor).json()
            rows, cursor = rows + page["items"], page["next_cursor"]

    [root] = [
        item["data"]
        for item in feed
        if item["type"] == "audit.root" and item["data"]["day"] == str(NOON.date())
    ]
    assert [row["turn_id"] for row in rows] == sorted(row["turn_id"] for row in rows)
    assert root["turns"] == {"count": 8, "root": index_root(rows)}
    signed = root["seal"]
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key())).verify(
        bytes.fromhex(signed["signature"]), signed["statement"].encode()
    )


def test_index_digests_match_the_protocols_example(world):
    world.agent.send(turn(agent={"name": "store"}))
    cohort = Cohort.objects.get()
    cohort.source_id = UUID("00000000-0000-7000-8000-000000000001")
    started = datetime(2026, 10, 1, 12, tzinfo=UTC)
    rows = [hashed_fields(cohort, f"t{n}", started, started + timedelta(seconds=1.25)) for n in (1, 2, 3)]
    assert (
        merkle.root(map(raw_digest, rows)).hex()
        == "902421e9fd96846a0b7936a3f73abf8efee4c44915134c7acb4a7637f45fd77e"
    )


def test_missed_days_are_caught_up_and_chained(world):
    with time_machine.travel(NOON + timedelta(days=2)):
        seal_all()
    seals = list(Seal.objects.filter(chain_id=world.space.id).order_by("day"))
    assert seals[-1].day == NOON.date() + timedelta(days=1)
    assert [seal.facts["previous"] for seal in seals] == [None, *(seal.hash for seal in seals[:-1])]


def test_row_from_a_slow_clock_goes_to_the_first_open_day(world):
    with time_machine.travel(NOON + timedelta(days=1)):
        seal_all()
    with time_machine.travel(NOON):
        world.agent.send(record := turn(flags=["error"]))
        world.agent.get(f"/v1/turns/{record['turn_id']}")
    first_open = NOON.date() + timedelta(days=1)
    assert IndexEntry.objects.get().day == Receipt.objects.get(action="turn.read").at.date() == first_open


def test_receipts_form_a_chain(world):
    receipts = list(Receipt.objects.filter(chain_id=world.space.id).order_by("seq"))
    assert [receipt.seq for receipt in receipts] == list(range(1, 7))
    assert [receipt.prev_hash for receipt in receipts[1:]] == [receipt.hash for receipt in receipts[:-1]]
    assert all(
        sha256(rfc8785.dumps(receipt.hashed_fields())).hexdigest() == receipt.hash for receipt in receipts
    )


@pytest.mark.parametrize("model", [Receipt, Seal, SealLeaves])
def test_database_refuses_to_change_evidence(world, model):
    world.agent.send(turn(flags=["error"]))
    with time_machine.travel(NOON + timedelta(days=1)):
        seal_all()
    assert model.objects.exists()
    for change in (model.objects.all().delete, lambda: model.objects.update(chain_id=UUID(int=5))):
        with pytest.raises(DatabaseError, match="append-only"), transaction.atomic():
            change()

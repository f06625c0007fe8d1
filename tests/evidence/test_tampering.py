"""Changes rows behind the product's back, as someone with the database's password could."""

import hashlib
from datetime import timedelta
from importlib import import_module
from io import StringIO
from uuid import uuid4

import msgspec
import pytest
from django.apps import apps
from django.core.management import CommandError, call_command

from apps.audit.actors import operator
from apps.audit.models import Chain, Receipt, ReceiptNote, chain_mac, receipt_mac
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION
from apps.evidence import checks
from apps.evidence.models import DayCheck, Seal, SealLeaves
from apps.evidence.sealing import seal_all
from apps.evidence.verification import contents as content_checks
from apps.evidence.verification import receipts as receipt_checks
from apps.evidence.verification.days import days_of, verify_day
from apps.privacy import tasks
from apps.privacy.sweep import sweep_all
from apps.turns.models import Cohort, IndexEntry, Turn, TurnBody
from apps.turns.records import frames
from niadra_console import cli
from tests.support.records import blob, turn
from tests.support.tampering import guards_off

# Most of these differ only in which hash or signature fails. The rest are marked to run on both databases.
pytestmark = pytest.mark.one_database


class Scene:
    """Two sealed days and an open one. On the first, turns a to e were kept, and receipts 7 to 11 written."""

    def __init__(self, world, history):
        self.chain_id = world.space.id
        history.keep(*"abcde")
        for number in range(5):
            write_receipt(self.chain_id, "test.act", actor=operator(), target="test", note=f"Reason {number}")
        self.day = history.end_day()
        history.keep("f")
        world.agent.get("/v1/turns/f")
        self.next_day = history.end_day()
        history.keep("g")
        world.agent.get("/v1/turns/g")
        world.agent.get("/v1/turns/g")
        self.today = history.today

    def receipt(self, seq):
        return Receipt.objects.filter(chain_id=self.chain_id, seq=seq)

    def seal(self, day):
        return Seal.objects.filter(chain_id=self.chain_id, day=day)

    def breaks(self):
        reports = [verify_day(self.chain_id, day) for day in days_of(self.chain_id)]
        return {
            (report.day, found.reason, found.seq or found.turn_id or found.position)
            for report in reports
            for found in report.breaks
        }


@pytest.fixture
def scene(world, history, monkeypatch):
    monkeypatch.setattr(content_checks, "CHUNK", 2)
    monkeypatch.setattr(receipt_checks, "CHUNK", 2)
    monkeypatch.setattr(SealLeaves, "PER_ROW", 2)
    scene = Scene(world, history)
    assert scene.breaks() == set()
    with guards_off():
        yield scene


def body(turn_id):
    return TurnBody.objects.filter(turn__turn_id=turn_id)


def rehash(receipt):
    receipt.hash = receipt.computed_hash()
    receipt.save()


def rewrite_chain_with_the_key(scene, **columns):
    chain = Chain.objects.filter(id=scene.chain_id)
    chain.update(**columns)
    chain.update(mac=chain_mac(chain.get()))


@pytest.mark.parametrize(
    "change",
    [
        {"actor_label": "someone else"},
        {"detail": {"a": "b"}},
        {"item_ids": ["x"]},
        {"target": "other"},
        {"note_digest": ""},
    ],
)
def test_altered_receipt(scene, change):
    scene.receipt(9).update(**change)
    assert scene.breaks() == {(scene.day, "content_mismatch", 9)}


def test_altered_receipt_with_its_hash_recomputed(scene):
    scene.receipt(9).update(actor_label="someone else")
    rehash(scene.receipt(9).get())
    assert scene.breaks() == {
        (scene.day, "receipt_forged", 9),
        (scene.day, "prev_hash_mismatch", 10),
        (scene.day, "receipts_root_mismatch", None),
    }


def test_hash_that_is_not_hex(scene):
    scene.receipt(9).update(hash="zz")
    assert (scene.day, "content_mismatch", 9) in scene.breaks()


def test_whole_chain_rebuilt_even_with_the_key_is_caught_by_the_seals(scene):
    scene.receipt(9).update(actor_label="someone else")
    head = scene.receipt(8).get().hash
    for receipt in Receipt.objects.filter(chain_id=scene.chain_id, seq__gte=9).order_by("seq"):
        receipt.prev_hash = head
        receipt.mac = receipt_mac(receipt.computed_hash())
        rehash(receipt)
        head = receipt.hash
    rewrite_chain_with_the_key(scene, head=head)
    assert scene.breaks() == {(scene.day, "head_mismatch", 11), (scene.next_day, "head_mismatch", 12)}


def test_deleted_receipts(scene):
    scene.receipt(9).delete()
    scene.receipt(12).delete()
    scene.receipt(14).delete()
    assert scene.breaks() == {
        (scene.day, "sequence_gap", 10),
        (scene.day, "receipts_root_mismatch", None),
        (scene.next_day, "head_mismatch", 12),
        (scene.today, "sequence_gap", 13),
        (scene.today, "head_mismatch", 14),
    }


@pytest.mark.parametrize("days_back", [0, 2, 400])
def test_inserted_receipt(scene, days_back):
    forged = scene.receipt(14).get()
    forged.pk, forged.receipt_id, forged.seq, forged.prev_hash = None, uuid4(), 15, forged.hash
    forged.at -= timedelta(days=days_back)
    rehash(forged)
    found = scene.breaks()
    assert (scene.today, "head_mismatch", 15) in found
    assert forged.at.date() in {day for day, _reason, _place in found}


def forge(scene, **columns):
    """Adds a receipt that follows the last one, and moves the head on to it."""
    last = Receipt.objects.filter(chain_id=scene.chain_id).latest("seq")
    forged = Receipt(chain_id=last.chain_id, seq=last.seq + 1, at=last.at, prev_hash=last.hash, **columns)
    rehash(forged)
    Chain.objects.filter(id=scene.chain_id).update(seq=forged.seq, head=forged.hash)


def test_forged_receipt_excuses_no_deletion_before_or_after_its_seal(scene, history):
    digest = IndexEntry.objects.get(turn_id="c").digest.hex()
    Turn.objects.filter(turn_id="c").delete()
    forge(scene, action="turns.deleted", item_ids=[digest], detail={"days": str(scene.day)})
    lasting = {(scene.day, "index_row_missing", 2), (scene.today, "receipt_forged", 15)}
    assert scene.breaks() == lasting | {(scene.today, "head_mismatch", 15)}
    history.end_day()
    assert lasting < scene.breaks()
    assert scene.seal(scene.today).get().facts["forged_receipts"] == [15]


def test_running_the_upgrade_again_does_not_sign_a_forged_receipt(scene):
    forge(scene, action="turn.read")
    import_module("apps.evidence.migrations.0006_first_macs").add_macs(apps, None)
    assert (scene.today, "receipt_forged", 15) in scene.breaks()


def test_receipts_cut_off_the_end_stay_reported_after_the_next_write(scene):
    scene.receipt(14).delete()
    Chain.objects.filter(id=scene.chain_id).update(seq=13, head=scene.receipt(13).get().hash)
    assert scene.breaks() == {(scene.today, "head_mismatch", 13)}
    assert write_receipt(scene.chain_id, "test.act", actor=operator(), target="test").seq == 15
    assert scene.breaks() == {(scene.today, "head_mismatch", 14)}


@pytest.mark.database
def test_receipt_planted_past_the_head_stops_no_work(scene):
    chain = Chain.objects.get(id=scene.chain_id)
    forge(scene, action="turn.read")
    chain.save()
    assert write_receipt(scene.chain_id, "test.act", actor=operator(), target="test").seq == 17
    assert (scene.today, "receipt_forged", 15) in scene.breaks()


@pytest.mark.database
def test_deleted_chain_stops_no_work(scene, history):
    Chain.objects.filter(id=scene.chain_id).delete()
    history.keep("h")
    history.end_day()
    assert scene.seal(scene.today).exists()
    assert scene.breaks() == {(history.today, "head_mismatch", 15)}


@pytest.mark.database
def test_neither_a_promotion_nor_the_sweep_hides_a_backdated_turn(scene, world):
    long_ago = Turn.objects.get(turn_id="a").arrived_at - timedelta(days=99)
    Turn.objects.filter(turn_id="a").update(arrived_at=long_ago)
    Turn.objects.filter(turn_id="b").update(arrived_at=long_ago, kept_since=long_ago)
    world.agent.post("/v1/turns/promote", {"turn_ids": ["a", "c"], "reason": "complaint"})
    sweep_all(actor=operator())
    assert scene.breaks() == {(scene.day, "turn_row_altered", "a"), (scene.day, "index_row_missing", 1)}
    assert Receipt.objects.get(action="turns.deleted").detail["damaged"] == "b"


def test_turn_altered_before_it_was_kept(scene, world):
    world.agent.send(turn(turn_id="short"))
    Turn.objects.filter(turn_id="short").update(latency_ms=1)
    world.agent.post("/v1/turns/promote", {"turn_ids": ["short"], "reason": "complaint"})
    assert scene.breaks() == {(scene.today, "turn_row_altered", "short")}


def test_reordered_receipts(scene):
    for old, new in [(8, 99), (9, 8), (99, 9)]:
        scene.receipt(old).update(seq=new)
    assert {(scene.day, "content_mismatch", 8), (scene.day, "content_mismatch", 9)} < scene.breaks()


def test_changed_notes(scene):
    notes = [ReceiptNote.objects.filter(receipt_id=scene.receipt(seq).get().receipt_id) for seq in (7, 8)]
    notes[0].update(text="Another reason")
    notes[1].delete()
    assert scene.breaks() == {(scene.day, "note_mismatch", 7), (scene.day, "note_mismatch", 8)}


def test_altered_index_rows(scene):
    entry = IndexEntry.objects.get(turn_id="b")
    IndexEntry.objects.filter(turn_id="b").update(started_at=entry.started_at + timedelta(seconds=1))
    IndexEntry.objects.filter(turn_id="g").update(kept_at=entry.kept_at)
    assert scene.breaks() == {(scene.day, "index_row_altered", "b"), (scene.today, "index_row_altered", "g")}


def test_altered_cohort(scene):
    Cohort.objects.update(agent="another agent")
    assert {place for _day, reason, place in scene.breaks() if reason == "index_row_altered"} == set(
        "abcdefg"
    )


def test_deleted_turn_and_index_row(scene):
    Turn.objects.filter(turn_id="c").delete()
    IndexEntry.objects.filter(turn_id="g").delete()
    assert scene.breaks() == {(scene.day, "index_row_missing", 2), (scene.today, "index_row_missing", "g")}


def test_turn_inserted_into_a_sealed_day(scene, history):
    rewrite_chain_with_the_key(scene, closed_through=None)
    history.clock.shift(timedelta(days=-2))
    history.keep("b2")
    history.clock.shift(timedelta(days=2))
    assert scene.breaks() == {(scene.day, "index_row_unsealed", "b2")}


@pytest.mark.database
def test_reordered_index_rows(scene):
    for old, new in [("a", "x"), ("b", "a"), ("x", "b")]:
        IndexEntry.objects.filter(turn_id=old).update(turn_id=new)
    assert scene.breaks() == {(scene.day, "index_row_altered", "a"), (scene.day, "index_row_altered", "b")}


def test_changed_records(scene):
    frame = bytes(body("a").get().frame)
    body("a").update(frame=frame[:-1] + bytes([frame[-1] ^ 1]))
    body("b").update(frame=frame)
    body("c").update(contents=None)
    body("d").delete()
    assert scene.breaks() == {
        (scene.day, "record_unreadable", "a"),
        (scene.day, "record_unreadable", "b"),
        (scene.day, "values_mismatch", "c"),
        (scene.day, "record_missing", "d"),
    }


def test_values_replaced_by_someone_with_the_data_key(scene, world):
    values = b'{"b:1":{"order":"1042"},"b:2":{"status":"refunded"}}'
    body("a").update(contents=world.space.vault.encrypt(values, "contents:a"))
    assert scene.breaks() == {(scene.day, "values_mismatch", "a")}


def test_turn_moved_renamed_or_sent_back_to_the_short_tier(scene, history):
    """Each would leave it out of its conversation's case file, or out of a hold's reach."""
    history.keep("elsewhere", conversation_id="another")
    history.keep("tasked", task_id="task-1")
    another = Turn.objects.get(turn_id="elsewhere").conversation_id
    Turn.objects.filter(turn_id="a").update(conversation_id=another)
    Turn.objects.filter(turn_id="b").update(turn_id="z")
    Turn.objects.filter(turn_id="c").update(kept_at=None, kept_since=None, kept_reason="")
    Turn.objects.filter(turn_id="tasked").update(task_id=None)
    assert scene.breaks() == {
        *((scene.day, "turn_row_altered", name) for name in "abc"),
        (scene.today, "turn_row_altered", "tasked"),
    }


@pytest.mark.database
def test_lawful_rewrites_verify_and_undoing_one_does_not(scene, history):
    original = body("a").get().frame
    for turn_id in "aab":
        history.rewrite(turn_id)
    assert scene.breaks() == set()
    assert verify_day(scene.chain_id, scene.day).counts["rewritten"] == 2
    body("a").update(frame=original)
    assert scene.breaks() == {(scene.day, "record_mismatch", "a")}


def test_rewrite_hidden_by_moving_the_frozen_digest(scene, history):
    history.rewrite("a")
    after = Receipt.objects.get(action="turn.rewritten").detail["after"]
    IndexEntry.objects.filter(turn_id="a").update(record_digest=bytes.fromhex(after))
    assert scene.breaks() == {(scene.day, "index_row_unsealed", "a")}


def test_altered_seal(scene):
    statement = scene.seal(scene.day).get().statement.replace('"count":5', '"count":4')
    scene.seal(scene.day).update(statement=statement, hash=hashlib.sha256(statement.encode()).hexdigest())
    assert scene.breaks() == {(scene.day, "seal_invalid", None), (scene.next_day, "seal_link_mismatch", None)}


def test_deleted_seals_are_reported_and_never_signed_again(scene):
    scene.seal(scene.next_day).delete()
    assert seal_all() == []
    assert scene.breaks() == {(scene.next_day, "seal_missing", None)}


def test_seal_deleted_from_the_middle(scene):
    scene.seal(scene.day).delete()
    assert scene.breaks() == {(scene.day, "seal_missing", None), (scene.next_day, "seal_link_mismatch", None)}


def test_inserted_seal(scene):
    copy = Seal.objects.get(chain_id=ORGANISATION, day=scene.day)
    copy.pk, copy.chain_id, copy.day = None, scene.chain_id, scene.today
    copy.save()
    assert scene.breaks() == {(scene.today, "seal_invalid", None)}


def test_reordered_seals(scene):
    for old, new in [(scene.day, scene.today), (scene.next_day, scene.day), (scene.today, scene.next_day)]:
        scene.seal(old).update(day=new)
    assert scene.breaks() == {(scene.day, "seal_invalid", None), (scene.next_day, "seal_invalid", None)}


def test_reordered_leaves(scene):
    SealLeaves.objects.filter(chain_id=scene.chain_id, day=scene.day, position=0).update(position=9)
    assert scene.breaks() == {(scene.day, "leaves_mismatch", None)}


@pytest.mark.database
def test_lawful_expiry_verifies_and_bringing_a_turn_back_does_not(scene, history):
    rows = [Turn.objects.get(turn_id="a"), body("a").get(), IndexEntry.objects.get(turn_id="a")]
    history.end_day(days=31)
    sweep_all(actor=operator())
    assert not Turn.objects.exists()
    assert scene.breaks() == set()
    assert verify_day(scene.chain_id, scene.day).counts == {"removed": 5}

    for row in rows:
        row.save(force_insert=True)
    assert scene.breaks() == {(scene.day, "index_row_restored", "a")}


@pytest.mark.database
def test_lawful_erasure_verifies(scene, world):
    admin = world.api()
    admin.post("/v1/turns/promote", {"conversation_id": "conversation-1", "reason": "complaint"})
    asked = admin.post("/v1/forget", {"target": "conversation", "conversation_id": "conversation-1"})
    assert asked.status_code == 202, asked.text
    tasks.erase()
    assert not Turn.objects.exists()
    assert scene.breaks() == set()


def test_receipt_from_a_clock_that_is_behind_at_midnight_verifies(world, history):
    for days in (0, 1, -1, 1):
        history.clock.shift(timedelta(days=days))
        write_receipt(world.space.id, "test.act", actor=operator(), target="test")
    history.end_day()
    assert not any(verify_day(world.space.id, day).breaks for day in days_of(world.space.id))


@pytest.mark.database
def test_command_locates_a_break_and_exits_1(scene):
    call_command("verify", stdout=(output := StringIO()))
    assert "acme-sandbox: 3 sealed days, 14 receipts, 7 kept turns" in output.getvalue()

    scene.receipt(9).update(target="other")
    call_command("verify", "--space", "organisation", stdout=StringIO())
    call_command("verify", "--day", str(scene.next_day), stdout=StringIO())
    with pytest.raises(CommandError, match="does not verify") as failure:
        call_command("verify", stdout=(output := StringIO()))
    assert failure.value.returncode == 1
    assert f"acme-sandbox {scene.day}: Receipt 9: " in output.getvalue()


@pytest.mark.parametrize("arguments", [["--space", "nowhere"], ["--day", "1999-01-01"]])
def test_command_never_passes_having_checked_nothing(world, arguments):
    with pytest.raises(CommandError) as failure:
        call_command("verify", *arguments, stdout=StringIO())
    assert failure.value.returncode == 2


def test_crash_is_not_reported_as_a_break(world, monkeypatch, capsys):
    monkeypatch.setattr("apps.evidence.checks.verify_day", lambda *_: 1 / 0)
    monkeypatch.setattr("sys.argv", ["niadra-console", "verify"])
    monkeypatch.setattr("os.umask", lambda mask: None)
    monkeypatch.setattr("django.db.connections.close_all", lambda: None)
    with pytest.raises(SystemExit, match="2"):
        cli.main()
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.database
def test_job_checks_each_new_seal_and_then_the_oldest_check(scene, history):
    checks.run_routine()
    assert DayCheck.objects.filter(of_seal=True, break_count=0).count() == Seal.objects.count()

    body("a").delete()
    history.clock.shift(timedelta(days=8))
    for _run in range(Seal.objects.count()):
        checks.run_routine()
    assert DayCheck.objects.get(break_count=1).day == scene.day


@pytest.mark.parametrize("completeness", ["partial", "incomplete", "unknown"])
def test_values_deleted_from_a_record_that_is_not_complete(scene, history, completeness):
    blobs = {"b:1": blob({"order": "1042"}), "b:2": blob("never sent", "hash_only")}
    history.keep("emptied", "rewritten", "whole", completeness=completeness, blobs=blobs)
    history.rewrite("rewritten")
    day = history.end_day()
    assert scene.breaks() == set()
    body("emptied").update(contents=None)
    assert scene.breaks() == {(day, "values_mismatch", "emptied")}


def test_record_sealed_without_a_count_of_its_values_still_verifies(scene, history, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(frames, "_counted", lambda record, contents: msgspec.json.encode(record))
        history.keep("old", "rewritten", completeness="partial")
    history.end_day()
    history.rewrite("rewritten")
    assert scene.breaks() == set()

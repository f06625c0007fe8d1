"""What the index holds after each thing that can happen to a turn or a message."""

import re
import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.audit.actors import operator
from apps.conversations.models import ChangedRows, Message
from apps.conversations.storage import delete_messages
from apps.core.crypto.vault import rewrap_data_keys, vault_of
from apps.core.db.locks import lock_content
from apps.privacy import second_pass
from apps.privacy.drops import Selection, request_drop, run_drops
from apps.privacy.sweep import sweep_all
from apps.search import indexing
from apps.search.indexing import update_all
from apps.search.models import Block, Segment
from apps.search.tables import MESSAGES, Table
from tests.privacy.test_second_pass import find_capitalised_pairs
from tests.support.privacy import EMAIL, SOMEONE_ELSE, Officer, after
from tests.support.records import message, turn
from tests.support.search import index_has
from tests.support.world import World

WHOLE_SPACE = r"SCAN (turns_turn|conversations_message)|INDEX (\w+_by_(time|arrival|number)|sqlite_auto\w+_turn_1) \(space_id=\?\)"


@pytest.fixture
def indexed(world):
    other = {"conversation_id": "other"}
    world.agent.send(
        turn(result="giraffe"),
        turn(turn_id="kept", result="zebra customer@example.com", flags=["error"], **other),
    )
    world.agent.send_events(message("walrus"), message("otter", handles=[SOMEONE_ELSE], **other))
    update_all(least=1)
    assert words_left(world) == {"giraffe", "zebra", "customer", "walrus", "otter"}


def words_left(world):
    return {
        word for word in ("giraffe", "zebra", "customer", "walrus", "otter") if index_has(world.space, word)
    }


def test_restored_rows_are_found_without_the_index_and_indexed_again(world, indexed, found):
    # A backup has the messages' numbers, and none of the index.
    Segment.objects.all().delete()
    world.agent.send_events(message("A late walrus", conversation_id="other"))
    assert found("otter walrus") == ["kept"]
    assert len(words_left(world)) == 5


def test_database_has_no_word_in_clear(world, indexed):
    assert b"giraffe" not in b"".join(map(bytes, Block.objects.values_list("payload", flat=True)))


def test_erased_conversation_leaves_no_word(world, indexed, found):
    assert Officer(world).forget(conversation_id="conversation-1")["status"] == "completed"
    assert words_left(world) == {"zebra", "customer", "otter"}
    assert found("zebra otter") == ["kept"]


def test_erased_mention_leaves_no_word(world, found):
    world.agent.send(turn(turn_id="a", result="zebra customer@example.com"))
    update_all(least=1)
    assert Officer(world).forget(handle=EMAIL)["erased"]["mentions"] == 1
    assert words_left(world) == {"zebra"}
    assert (found("zebra erased"), found(EMAIL["value"])) == (["a"], [])


def test_expired_rows_leave_no_word(world, indexed):
    with after(days=8):
        sweep_all(actor=operator())
    assert words_left(world) == {"zebra", "customer", "otter"}
    assert not ChangedRows.objects.exists()


def test_dropped_values_leave_no_word_unless_they_are_held(world, indexed, found):
    Officer(world).hold(conversation_id="other")
    now, hour = timezone.now(), timedelta(hours=1)
    request_drop(
        Selection(world.source, now - hour, now + hour, True), reason="Sent by mistake", actor=operator()
    )
    run_drops()
    assert words_left(world) == {"zebra", "customer", "otter"}
    assert found("zebra") == ["kept"]


def test_revised_turn_is_found_by_its_new_words_at_once(world, found):
    world.agent.send(turn(turn_id="a", result="giraffe", fidelity="silver"))
    update_all(least=1)
    world.agent.send(turn(turn_id="a", result="zebra"))
    assert (found("zebra"), found("giraffe"), words_left(world)) == (["a"], [], {"zebra"})


def test_arguments_are_not_found_before_the_second_pass_nor_names_after_it(
    world, search, found, pii_extra, monkeypatch
):
    monkeypatch.setattr(second_pass, "name_finder", lambda: find_capitalised_pairs)
    world.configure("recording", pii_model=True)
    world.agent.send(turn(turn_id="a", args={"note": "Ana Walrus wants a zebra"}))
    assert found("walrus") == found("zebra") == []
    assert search("zebra")["arguments_withheld"]
    second_pass.run_second_pass()
    assert (found("walrus"), found("zebra"), words_left(world)) == ([], ["a"], {"zebra"})
    assert not search("zebra")["arguments_withheld"]


def test_index_is_read_after_the_master_key_is_rotated(world, indexed, settings):
    new_key = "a new master key, " * 4
    rewrap_data_keys(new_key)
    settings.MASTER_KEY = new_key
    vault_of.cache_clear()
    assert index_has(world.space, "zebra")


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Block.objects.update(payload=b"altered"),
        lambda: Block.objects.all().delete(),
        lambda: Segment.objects.filter(after=0).delete(),
        lambda: Segment.objects.update(format=0),
    ],
    ids=["altered", "blocks gone", "segment gone", "older format"],
)
def test_damaged_index_hides_nothing_and_is_built_again(world, found, damage):
    world.agent.send(turn(turn_id="a", result="giraffe"), turn(), turn())
    update_all(least=1)
    world.agent.send(turn(turn_id="b", result="giraffe"))
    update_all(least=1)
    damage()
    assert found("giraffe") == ["b", "a"]
    assert sum(Segment.objects.values_list("size", flat=True)) == 4 and index_has(world.space, "giraffe")


def test_erasure_gets_past_a_damaged_index(world, indexed):
    Block.objects.filter(number=5).update(payload=b"altered")
    assert Officer(world).forget(conversation_id="conversation-1")["status"] == "completed"
    update_all(least=1)
    assert words_left(world) == {"zebra", "customer", "otter"}


def test_small_segments_are_merged(world, found):
    for number in range(8):
        world.agent.send(turn(turn_id=f"t{number}", result="giraffe"))
        update_all(least=1)
    assert Segment.objects.filter(space=world.space).count() <= 2
    assert len(found("giraffe")) == 8


def test_segment_of_large_turns_ends_early_and_loses_none(world, found, monkeypatch):
    monkeypatch.setattr("apps.search.indexing.MOST_POSTINGS", 1)
    monkeypatch.setattr("apps.search.segments._BYTES_AT_ONCE", 1)
    world.agent.send(*(turn(result="giraffe") for _turn in range(3)))
    assert (len(found("giraffe")), Segment.objects.filter(space=world.space).count()) == (3, 3)


def test_message_that_is_stored_again_while_the_job_runs_waits_for_its_new_number(world, monkeypatch):
    world.agent.send_events(walrus := message("walrus"), message("otter"))
    read = Table.read

    def store_again_then_read(table, space, ids):
        monkeypatch.setattr(Table, "read", read)
        delete_messages(space, Message.objects.filter(id=walrus_id), cause="late_spans", actor=operator())
        assert world.agent.send_events(walrus).json()["accepted"] == 1
        assert Message.objects.get(id=walrus_id).number is None
        return read(table, space, ids)

    ids = Message.objects.values_list("id", flat=True)
    [walrus_id] = [row.id for row in MESSAGES.read(world.space, ids) if b"walrus" in row.text]
    monkeypatch.setattr(Table, "read", store_again_then_read)
    update_all(least=1)
    update_all(least=1)
    assert words_left(world) == {"customer", "otter", "walrus"}


def test_job_ends_while_turns_keep_arriving(world, monkeypatch):
    arriving, merge = [turn() for _turn in range(5)], indexing._Index.merge
    world.agent.send(turn())
    # Earlier tests have used up ids, which the first run would take for a backlog.
    update_all(least=1)
    world.agent.send(turn())
    monkeypatch.setattr(
        indexing._Index, "merge", lambda index: (merge(index), arriving and world.agent.send(arriving.pop()))
    )
    update_all(least=1)
    assert len(arriving) == 4


def in_a_thread(work):
    def run():
        try:
            work()
        finally:
            connection.close()

    thread = threading.Thread(target=run)
    thread.start()
    return thread


def test_turn_that_is_erased_while_it_is_being_indexed_leaves_no_word(transactional_db, monkeypatch):
    world, merged, threads = World(), indexing.merged, []
    officer = Officer(world)
    world.agent.send(turn(result="giraffe"))

    def erase_then_merge(parts):
        if not threads:
            threads.append(in_a_thread(lambda: officer.forget(conversation_id="conversation-1")))
            threads[0].join(1)
        return merged(parts)

    monkeypatch.setattr(indexing, "merged", erase_then_merge)
    update_all(least=1)
    threads[0].join()
    assert not world.space.turns.exists() and not index_has(world.space, "giraffe")


@pytest.mark.postgresql
def test_batch_that_commits_after_a_later_one_is_indexed(transactional_db):
    world, stored, may_commit = World(), threading.Event(), threading.Event()

    def slow_batch():
        with transaction.atomic():
            world.agent.send(turn(result="giraffe", conversation_id="slow", agent={"name": "slow"}))
            stored.set()
            may_commit.wait(10)

    # A key's first use changes its row, for which the other batches would wait.
    world.agent.send(turn())
    sender = in_a_thread(slow_batch)
    assert stored.wait(10)
    world.agent.send(turn(result="zebra"))
    indexer = in_a_thread(lambda: update_all(least=1))
    indexer.join(0.5)
    world.agent.send(turn())
    assert indexer.is_alive(), "intake had to wait for the indexing job"
    may_commit.set()
    sender.join(), indexer.join()
    assert words_left(world) == {"giraffe", "zebra"}


@pytest.mark.postgresql
def test_message_that_intake_is_deleting_while_the_job_runs_leaves_no_word(transactional_db, monkeypatch):
    world, note, threads = World(), ChangedRows.note, []
    world.agent.send_events(message("walrus"))
    doomed = Message.objects.filter(id=Message.objects.get().id)
    world.agent.send_events(message("otter"))

    def index_then_note(*arguments):
        threads.append(in_a_thread(lambda: update_all(least=1)))
        threads[0].join(10)
        note(*arguments)

    monkeypatch.setattr(ChangedRows, "note", index_then_note)
    with transaction.atomic():
        lock_content(world.space.id, shared=True)
        delete_messages(world.space, doomed, cause="late_spans", actor=operator())
    assert not threads[0].is_alive()
    update_all(least=1)
    assert words_left(world) == {"customer", "otter"}


@pytest.mark.sqlite
def test_sqlite_never_reads_a_whole_space_to_index_or_to_find_a_rare_word(world, indexed, search):
    world.agent.send(turn(result="okapi"))
    world.agent.send_events(message("okapi"))
    with CaptureQueriesContext(connection) as queries:
        assert search("okapi")["items"]
        update_all(least=1)
        assert search("okapi")["items"]
        assert world.agent.post("/v1/conversations/search", {"text": "okapi"}).json()["items"]

    with connection.cursor() as cursor:
        for query in (query["sql"] for query in queries if re.match(r"SELECT (?!MAX)", query["sql"])):
            plan = "\n".join(step[-1] for step in cursor.execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
            assert not re.search(WHOLE_SPACE, plan), f"{query}\n{plan}"

import pytest

from apps.audit.actors import operator
from apps.conversations.selectors import conversation_key
from apps.operations.backup import erasure_journal
from apps.privacy.erasure import export_erasures, request_erasure
from apps.privacy.targets import Target


def erase(world, conversation_id):
    target = Target("conversation", conversation_key(world.space, conversation_id))
    return str(request_erasure(world.space, target, actor=operator()).id)


@pytest.fixture
def journal(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    return tmp_path / erasure_journal.NAME


def noted(journal):
    return [entry["request_id"] for entry in erasure_journal.read(journal)]


def test_journal_that_was_moved_away_is_written_again(world, journal):
    request_id = erase(world, "one")
    erasure_journal.update()
    journal.unlink()
    erasure_journal.update()
    assert noted(journal) == [request_id]


def test_damaged_journal_is_set_aside_and_stops_no_later_erasure_from_being_noted(world, journal):
    journal.write_bytes(b'[{"version":1,"requ')
    request_id = erase(world, "one")
    erasure_journal.update()
    assert noted(journal) == [request_id]
    [damaged] = journal.parent.glob("erasures.json.unreadable-*")
    assert damaged.read_bytes() == b'[{"version":1,"requ'


def test_finished_erasures_are_exported_in_two_queries(world, django_assert_num_queries):
    for number in range(5):
        erase(world, f"conversation-{number}")
    world.space.erasures.update(status="completed", due_at=None)
    with django_assert_num_queries(2):
        assert [len(entry["keys"]) for entry in export_erasures()] == [1] * 5

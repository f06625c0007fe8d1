"""What an erasure takes, and spares, of rows that have no conversation of their own."""

from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from tests.support.privacy import CUSTOMER, SOMEONE_ELSE, ids, stored_turn_ids
from tests.support.records import message, turn


def test_task_goes_when_a_late_message_ties_it_to_the_erased_person(world, officer):
    world.agent.send(turn(conversation_id=None, task_id="refund-7"))
    late = message(task_id="refund-7")
    erasure = officer.forget(handle=CUSTOMER)
    world.agent.send_events(late)
    assert (officer.follow(erasure)["erased"]["turns"], stored_turn_ids()) == (1, set())


def test_late_tie_to_a_shared_task_spares_the_other_people_in_it(world, officer):
    theirs, straggler = (turn(conversation_id="other", task_id="campaign") for _ in range(2))
    world.agent.send(theirs)
    world.agent.send_events(message(conversation_id="other", task_id="campaign", handles=[SOMEONE_ELSE]))
    late = message(task_id="campaign")
    erasure = officer.forget(handle=CUSTOMER)
    world.agent.send_events(late)
    officer.follow(erasure)
    world.agent.send(straggler)
    assert (stored_turn_ids(), Message.objects.count()) == (ids(theirs, straggler), 1)


def test_task_that_the_person_joins_after_the_erasure_keeps_its_earlier_turns(world, officer):
    world.agent.send(earlier := turn(conversation_id=None, task_id="campaign"))
    erasure = officer.forget(handle=CUSTOMER)
    world.agent.send_events(message(task_id="campaign"))
    officer.follow(erasure)
    assert stored_turn_ids() == ids(earlier)


def test_events_without_a_conversation_go_only_if_they_name_the_person(world, officer):
    company = {"type": "email_domain", "value": "example.com"}
    world.agent.send_events(
        message("Mine", conversation_id=None, handles=[company, CUSTOMER]),
        message("A colleague's", conversation_id=None, handles=[company, SOMEONE_ELSE]),
    )
    officer.forget(handle=CUSTOMER)
    assert [open_message(row).text for row in Message.objects.all()] == ["A colleague's"]

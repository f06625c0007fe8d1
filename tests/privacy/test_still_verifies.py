from django.core.management import call_command

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.conversations.selectors import conversation_key
from apps.turns.storage.keeping import promote
from tests.support.privacy import CUSTOMER, Officer, after, ago
from tests.support.records import PHONE, message, turn


def test_sealed_days_verify_after_an_erasure_a_drop_and_expiry(live_world):
    world, officer = live_world, Officer(live_world)
    world.agent.send(turn(), turn(conversation_id="other", args=PHONE, flags=["error"]))
    world.agent.send_events(message())
    for name in ("conversation-1", "other"):
        key = conversation_key(world.space, name)
        promote(world.space, conversation_key=key, reason="complaint", note="A note", actor=operator())
    drop = {
        "source_id": str(world.source.id),
        "since": ago(hours=1),
        "until": ago(hours=-1),
        "reason": "Health",
    }

    with after(days=2):
        call_command("seal")
        officer.request(handle=CUSTOMER)
        officer.api.post("/v1/retention/drops", drop)
        call_command("retain")
        call_command("verify")
    with after(days=40):
        call_command("retain")
        call_command("verify")
    actions = ("turns.deleted", "turn.rewritten", "notes.erased")
    assert [Receipt.objects.filter(action=action).count() for action in actions] == [2, 2, 2]

from datetime import UTC, datetime

from niadra.models.events import EventItem

from apps.conversations.models import Message
from tests.support.records import message


def test_time_that_the_sdk_sends_without_a_zone_is_utc(world):
    now = datetime.now(UTC)
    sent = EventItem(**message(occurred_at=now.replace(tzinfo=None))).model_dump(
        mode="json", exclude_none=True
    )
    assert world.agent.send_events(sent).json()["errors"] == []
    assert Message.objects.get().occurred_at == now

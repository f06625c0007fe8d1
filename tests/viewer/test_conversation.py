from apps.conversations.selectors import conversation_key
from tests.support.records import message, turn


def test_shows_messages(world):
    world.agent.send_events(message())
    world.agent.send(turn())
    key = conversation_key(world.space, "conversation-1")
    assert "Where is my order?" in world.pages().get(f"/s/acme-sandbox/conversations/{key}/").text

"""What a test reads back."""

from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.turns.models import DailyTokens, DailyTotal
from tests.otel.spans import TURN


def view(world, turn_id=TURN):
    response = world.agent.get(f"/v1/turns/{turn_id}")
    assert response.status_code == 200, response.content
    return response.json()


def record(world, turn_id=TURN):
    return view(world, turn_id)["record"]


def messages():
    """Each as (conversation or task, speaker, text), in order."""
    events = map(open_message, Message.objects.filter(kind="message").order_by("occurred_at"))
    return [(event.conversation_id or event.task_id, event.speaker.role, event.text) for event in events]


def totals():
    return [
        [
            {name: value for name, value in row.items() if name != "id"}
            for row in model.objects.order_by(*order).values()
        ]
        for model, order in ((DailyTotal, ["cohort", "day"]), (DailyTokens, ["cohort", "day", "model"]))
    ]


def flagged_events(world):
    items = world.agent.get("/v1/notifications").json()["items"]
    return [item["data"]["turn_id"] for item in items if item["type"] == "turn.flagged"]

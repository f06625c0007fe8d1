"""What a test reads back."""

from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.turns.models import DailyTokens, DailyTotal, Turn
from apps.turns.records.details import read_details
from apps.turns.records.frames import open_contents, open_frame
from tests.otel.spans import TURN


def view(world, turn_id=TURN):
    response = world.agent.get(f"/v1/turns/{turn_id}")
    assert response.status_code == 200, response.content
    return response.json()


def record(world, turn_id=TURN):
    return view(world, turn_id)["record"]


def _opened(turn):
    vault = turn.space.vault
    contents = open_contents(vault, turn.turn_id, turn.body.contents)
    return open_frame(vault, turn.turn_id, turn.body.frame).record, contents


def stored_turns():
    """Each as (record, values), with the members that only the console knows, in order."""
    return [
        _opened(turn)
        for turn in Turn.objects.select_related("space", "body").order_by("started_at", "turn_id")
    ]


def records():
    return [record for record, _contents in stored_turns()]


def details():
    return [detail for _record, contents in stored_turns() for detail in read_details(contents).values()]


def omissions():
    return [(one.field, one.reason, one.count) for record in records() for one in record.omissions]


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
        for model, order in (
            (DailyTotal, ["cohort", "day", "minute"]),
            (DailyTokens, ["cohort", "day", "minute", "model"]),
        )
    ]


def flagged_events(world):
    items = world.agent.get("/v1/notifications").json()["items"]
    return [item["data"]["turn_id"] for item in items if item["type"] == "turn.flagged"]

"""A company with two agents of one vendor and one of another, and the events that they send."""

import re
from datetime import UTC, datetime
from uuid import uuid4

from apps.conversations.models import Message
from apps.spaces.documents import RECALLED_KINDS
from tests.support.records import PHONE, message

ANA = {"type": "phone_e164", "value": PHONE}
ANA_EMAIL = {"type": "email", "value": "ana@example.com"}
BOB = {"type": "phone_e164", "value": "+5521998765432"}
SCOPES = ("track", "act", "identify", "context", "search")


def rule(origin="vendor", level="V0", kinds=RECALLED_KINDS, purpose="support"):
    return {"purpose": purpose, "kinds": list(kinds), "from": origin, "min_verification": level}


def agent(world, name, *, vendor="Acme", purposes=("support",), **fields):
    """A key of a new source, which has that source as `source`."""
    source = world.new_source(name, vendor=vendor, purposes=list(purposes), **fields)
    key = world.key(*SCOPES, source=source)
    key.source = source
    return key


def company(world, *rules, **policy):
    world.voice, world.chat = agent(world, "Voice"), agent(world, "Chat")
    world.rival = agent(world, "Rival", vendor="Other")
    world.configure("policy", rules=list(rules) or [rule()], **policy)
    return world


def said(text, conversation="call", who=ANA, **members):
    return message(text, **{"conversation_id": conversation, "handles": [who], "channel": "voice"} | members)


def action(operation, result=None, conversation="call", **members):
    taken = {"operation": operation, "result": result}
    return said(None, conversation, role="ai_agent", kind="action", action=taken, content=None, **members)


def item(kind, **members):
    return {
        "type": kind,
        "idempotency_key": str(uuid4()),
        "occurred_at": datetime.now(UTC).isoformat(),
        **members,
    }


def verify(level, conversation="now", who=ANA, **members):
    return item("verify", method="otp_sms", level=level, handle=who, conversation_id=conversation, **members)


def handoff(reason, conversation="call"):
    return item("handoff", conversation_id=conversation, target="human", reason=reason)


def send(key, *items):
    answer = key.send_events(*items)
    assert answer.status_code == 200, answer.text


def context(key, who=ANA, conversation="now", **members):
    body = {"subject": who, "conversation_id": conversation, "view": "full"} | members
    answer = key.post("/v1/context", body)
    assert answer.status_code == 200, answer.text
    return answer.json()


def history(key, route, who=ANA, conversation="now", **members):
    return key.post(f"/v1/history/{route}", {"subject": who, "conversation_id": conversation} | members)


def everything_told(key, who=ANA, **members):
    """All the text that the four reads give, also when they are asked for each stored item by its id."""
    answers = [
        key.post("/v1/context", {"subject": who, "conversation_id": "now", "view": "full"} | members),
        history(key, "timeline", who, limit=100, **members),
        history(key, "search", who, query="secret", max_tokens=4000, **members),
        *(
            history(key, "open", who, item_id=str(item_id), **members)
            for item_id in Message.objects.values_list("id", flat=True)
        ),
    ]
    assert {answer.status_code for answer in answers} <= {200, 404}
    return set(re.findall(r"secret-([\w-]+)", " ".join(answer.text for answer in answers)))

"""Turn records and events as a sender would write them. Digests are the SDK's."""

from datetime import UTC, datetime
from uuid import uuid4

from niadra.turns.digest import digest

PHONE = "+5511912345678"
CARD = "4111 1111 1111 1111"
UNSET = object()


def blob(value, mode="stored"):
    sha256, size = digest(value)
    extra = {
        "stored": {"content": value},
        "pointer": {"pointer": f"s3://bucket/{uuid4()}.json"},
        "hash_only": {},
    }
    return {"sha256": sha256, "size": size, **extra[mode]}


def turn(*, args=UNSET, result=UNSET, mode="stored", **members):
    """One model call and one tool call, whose arguments and result are the blobs `b:1` and `b:2`."""
    args = {"order": "1042"} if args is UNSET else args
    result = {"status": "shipped"} if result is UNSET else result
    tool_call = {"call_id": "k1", "kind": "tool", "name": "find_order", "latency_ms": 40}
    return {
        "turn_id": str(uuid4()),
        "conversation_id": "conversation-1",
        "agent": {"name": "support"},
        "started_at": datetime.now(UTC).isoformat(),
        "latency_ms": 900,
        "content_mode": mode,
        "build": {"pins": {"model": "m1", "prompts": {"store": "v3"}}},
        "calls": [
            {
                "call_id": "m1",
                "kind": "model",
                "name": "m1",
                "tokens": {"in": 1000, "cached": 900, "out": 50},
            },
            tool_call | {"args": "b:1", "args_hash": digest(args)[0], "result_model": "b:2"},
        ],
        "blobs": {"b:1": blob(args, mode), "b:2": blob(result, mode)},
        **members,
    }


def message(text="Where is my order?", *, role="customer", **members):
    return {
        "type": "event",
        "idempotency_key": str(uuid4()),
        "occurred_at": datetime.now(UTC).isoformat(),
        "channel": "chat",
        "conversation_id": "conversation-1",
        "handles": [{"type": "phone_e164", "value": PHONE}],
        "speaker": {"role": role},
        "content": {"text": text},
        **members,
    }

"""Ways of reading attributes that several dialects need."""

from functools import cache
from typing import Any

import msgspec

from apps.otel.dialects.activity import Activity
from apps.otel.spans import Attributes

_decode = msgspec.json.Decoder().decode
_CONVERSATION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id", "threadId")
_USER_KEYS = ("user_id", "userId", "customer_id", "customerId")


def first(attributes: Attributes, *names: str) -> Any:
    for name in names:
        if (value := attributes.get(name)) is not None:
            return value
    return None


def parsed(value: Any) -> Any:
    """Most senders can put a structure in an attribute only as a string of JSON."""
    if type(value) is not str:
        return value
    try:
        return _decode(value)
    except (msgspec.DecodeError, RecursionError):
        return value


def is_cut_short(value: Any) -> bool:
    """Whether it is the start of a JSON value, which is what a limit on the length of attributes leaves."""
    if type(value) is not str or not value.startswith(("{", "[", '"')):
        return False
    try:
        _decode(value)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def as_dict(value: Any) -> dict[str, Any]:
    value = parsed(value)
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    value = parsed(value)
    return value if type(value) is list else []


def starting_with(attributes: Attributes, prefix: str) -> Attributes:
    # Most spans have none, and one search of all their names is the quickest way to see that.
    if prefix not in "".join(attributes):
        return {}
    return {key: value for key, value in attributes.items() if key.startswith(prefix)}


def numbered(attributes: Attributes, prefix: str) -> list[Attributes]:
    """A list that was flattened into `<prefix><number>.<member>`, as the members of each item in order."""
    if not (members := starting_with(attributes, prefix)):
        return []
    items: dict[str, Attributes] = {}
    for key, value in members.items():
        number, _dot, member = key[len(prefix) :].partition(".")
        items.setdefault(number, {})[member] = value
    # Shorter numbers come first, so this is numeric order.
    return [items[number] for number in sorted(sorted(filter(str.isdecimal, items)), key=len)]


def read_metadata(activity: Activity, metadata: Attributes, prefix: str = "") -> None:
    """Finds the conversation and the customer among free-form properties, under the names in common use."""
    conversation_keys, user_keys = _keys_after(prefix)
    activity.conversation = activity.conversation or first(metadata, *conversation_keys)
    activity.user_id = activity.user_id or first(metadata, *user_keys)


@cache
def _keys_after(prefix: str) -> list[tuple[str, ...]]:
    return [tuple(prefix + key for key in keys) for keys in (_CONVERSATION_KEYS, _USER_KEYS)]


def document(identifier: Any, content: Any, score: Any = None, metadata: Any = None) -> dict[str, Any]:
    members = {"id": identifier, "score": score, "content": content, "metadata": parsed(metadata) or None}
    return {name: value for name, value in members.items() if value is not None}

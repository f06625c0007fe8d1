"""Tells the people whom an item names from the companies, staff and chat groups that it names beside them."""

from collections.abc import Sequence

from apps.conversations.handles import Handle
from apps.conversations.items import Event, Identify, StoredItem, Verify

_OF_ORGANISATIONS = ("email_domain", "org_registry_hmac")
_WHATSAPP_GROUP = "@g.us"


def parties_in(item: StoredItem) -> list[tuple[str, Sequence[Handle]]]:
    """Each party that an item names: its kind of subject, and the handles that were listed for it."""
    if isinstance(item, Event):
        return [("person", item.handles), *((one.kind, one.handles) for one in item.subjects)]
    if isinstance(item, Identify):
        return [(item.subject_kind, item.handles)]
    return [("person", [item.handle])] if isinstance(item, Verify) else []


def is_personal(handle: Handle, kind: str) -> bool:
    """`kind` is that of the handle's party."""
    is_shared = handle.type in _OF_ORGANISATIONS or handle.value.endswith(_WHATSAPP_GROUP)
    return (handle.subject_kind or kind) == "person" and not is_shared

"""What is taken out of an item before it is stored."""

import logging

import msgspec

from apps.conversations.items import Event, Handoff, StoredItem
from apps.core.masking import Counts, mask_text, mask_value

logger = logging.getLogger(__name__)


def mask_item(item: StoredItem, *, after_card_talk: bool) -> Counts:
    counts: Counts = {}

    def masked(text: str | None) -> str | None:
        return text and mask_text(text, counts, after_card_talk=after_card_talk)

    try:
        if isinstance(item, Handoff):
            # A marker can be longer than what it replaces, and the stored item must still read back.
            item.reason = _cut(masked(item.reason), 256)
        elif isinstance(item, Event):
            item.fields = mask_value(item.fields, counts)
            if item.content:
                item.content.text = _cut(masked(item.content.text), 200_000)
                item.content.transcript = _cut(masked(item.content.transcript), 200_000)
            if item.action:
                item.action.result = _cut(masked(item.action.result), 200_000)
    except Exception:
        logger.exception("An event could not be masked, so its text was dropped.")
        drop_text(item)
    return counts


def drop_text(item: StoredItem) -> None:
    """Leaves who, when and where, and nothing that was said."""
    if isinstance(item, Handoff):
        item.reason = None
    elif isinstance(item, Event):
        item.fields, item.voice = {}, None
        if item.content:
            item.content = msgspec.structs.replace(item.content, text=None, transcript=None)
        if item.action:
            item.action.result = None


def _cut(text: str | None, length: int) -> str | None:
    return text and text[:length]

"""Masks every text and reference of a struct."""

import logging
import re
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import NODEFAULT, UNSET, Struct

from apps.core.classified.categories import Category
from apps.core.classified.shapes import walked_members
from apps.core.classified.walking import GONE, Rule, rewrite
from apps.core.masking import Counts, has_a_long_number, mask_text, mask_value, mentions_card, prescan

logger = logging.getLogger(__name__)

_UNMASKABLE = "[withheld]"
# `type:namespace:id`, and not a URL.
_OBJECT_KEY = re.compile(r"([^:\s]+):(?!//)([^:\s]+):(\S+)")

_encode = msgspec.json.Encoder().encode


def mask_struct(struct: Struct, counts: Counts, *, after_card_talk: bool = False) -> bool:
    """Changes it in place, and adds what it withheld to `counts`.

    Returns False if a value could not be masked, in which case that value was taken out.
    """
    if not after_card_talk:
        # Nearly every struct has nothing to mask, and one scan of all its strings shows that.
        strings: list[Any] = []
        _gather(struct, strings)
        if not prescan.is_suspect_json(_encode(strings)):
            return True
    masker = _Masker(counts, after_card_talk)
    rewrite(struct, Rule(masker.text, masker.reference))
    return masker.lost_nothing


def depends_on_card_talk(struct: Struct) -> bool:
    """If not, `after_card_talk` makes `mask_struct` withhold nothing more."""
    texts: list[Any] = []

    def note(value: Any, _name: str) -> Any:
        texts.append(value)
        return value

    rewrite(struct, Rule(note, str))
    return any(isinstance(text, str) and has_a_long_number(text) for text in texts)


class _Masker:
    def __init__(self, counts: Counts, after_card_talk: bool) -> None:
        self.counts, self.after_card_talk, self.lost_nothing = counts, after_card_talk, True

    def text(self, value: Any, name: str) -> Any:
        try:
            if name:
                return next(iter(mask_value({name: value}, self.counts).values()))
            if self.after_card_talk and isinstance(value, str):
                return mask_text(value, self.counts, after_card_talk=True)
            return mask_value(value, self.counts)
        except Exception:
            return self._lost(GONE)

    def reference(self, text: str) -> str:
        try:
            if not (key := _OBJECT_KEY.fullmatch(text)):
                return mask_text(text, self.counts)
            # The parts are masked one by one. Otherwise `pin:maps:81` would be read as a PIN whose value is
            # `maps:81`.
            of_a_card = mentions_card(text)
            return ":".join(mask_text(part, self.counts, after_card_talk=of_a_card) for part in key.groups())
        except Exception:
            return self._lost(_UNMASKABLE)

    def _lost(self, stand_in: Any) -> Any:
        logger.exception("A field could not be masked, so it was dropped.")
        self.lost_nothing = False
        return stand_in


def _gather(struct: Struct, strings: list[Any]) -> None:
    read_plain, nested = _plan(type(struct))
    if read_plain:
        strings.append(read_plain(struct))
    for name in nested:
        value = getattr(struct, name)
        if value is UNSET or not value:
            continue
        if type(value) is dict:
            strings += value
            value = value.values()
        elif type(value) is not list:
            value = (value,)
        for item in value:
            if isinstance(item, Struct):
                _gather(item, strings)
            else:
                strings.append(item)


@cache
def _plan(struct: type) -> tuple[Callable[[Any], Any] | None, tuple[str, ...]]:
    """Returns a getter for the fields that can be encoded as JSON directly, and the names of the other
    fields.
    """
    plain: list[str] = []
    nested: list[str] = []
    for name, shape, declared in walked_members(struct):
        may_be_unset = not declared.required and declared.default is declared.default_factory is NODEFAULT
        is_entered = shape.has_structs and shape.category is not Category.TEXT
        (nested if is_entered or may_be_unset or declared.default is UNSET else plain).append(name)
    return attrgetter(*plain) if plain else None, tuple(nested)

"""The masking rules for JSON values: by field name, then as text."""

import json
from itertools import pairwise
from typing import Any

import msgspec

from apps.core.json_values import with_distinct_keys
from apps.core.masking import prescan
from apps.core.masking.folding import visible
from apps.core.masking.names import (
    LABEL_KEYS,
    VALUE_KEYS,
    abridged,
    goes_with_a_card,
    kinds_of,
    labels_a_secret,
    withheld_as,
)
from apps.core.masking.text import Counts, marker, mask_text
from apps.core.masking.vocabulary import MARKER

_NUMBER_KEYS = frozenset({"number", "Number", "numero", "Numero", "número", "num"})
_VAGUE_KEYS = _NUMBER_KEYS | VALUE_KEYS


def mask_value(value: Any, counts: Counts, encoded: bytes | None = None) -> Any:
    """A masked copy of `value`, adding what it withheld to `counts`. `encoded` is its JSON, if at hand."""
    return _walk(value, counts) if prescan.is_suspect_json(encoded or msgspec.json.encode(value)) else value


def _walk(value: Any, counts: Counts, name: str = "") -> Any:
    kind = type(value)
    if kind is dict:
        # Cookies given by their names. A cookie that is described, or one from a bakery, has a label.
        if "cookie" in kinds_of(name) and LABEL_KEYS.isdisjoint(value):
            names = [abridged(f"{key} token") for key in value]
        else:
            names = [_meant_by(key, value, name) if key in _VAGUE_KEYS else abridged(key) for key in value]
        return with_distinct_keys(
            (key if _is_plain_name(key) else mask_text(key, counts), _walk(item, counts, meant))
            for (key, item), meant in zip(value.items(), names, strict=True)
        )
    if kind is list:
        if all(map(_is_pair, value)):
            return [
                [_walk(label, counts, name), _walk(item, counts, _meant_in_pair(label, item, name))]
                for label, item in value
            ]
        return [
            _walk(item, counts, _meant_in_pair(before, item, name) if _is_option_of(before, item) else name)
            for before, item in pairwise(["", *value])
        ]
    if (kind is not str and kind is not int) or value == "":
        return value
    if (kinds := kinds_of(name)) and (withheld := _by_name(kinds, str(value), counts)):
        return withheld
    if kind is int:
        return value
    if kinds and kinds[-1] in ("cookie", "authorization"):
        header = f"{kinds[-1]}: "
        value = mask_text(header + value, counts).removeprefix(header)
    as_json = _inside_json(value, counts)
    return mask_text(as_json or value, counts, after_card_talk="card" in kinds, is_json=as_json is not None)


def _is_plain_name(key: str) -> bool:
    """Most keys are too plain to hold a secret. Others are data, as in a table of usage by API key."""
    return len(key) < 16 and key.isidentifier()


def _meant_by(key: str, members: dict[str, Any], parent: str) -> str:
    """The name that a member called just `number` or `value` takes from what stands around it."""
    if key in _NUMBER_KEYS:
        return "card" if "card" in kinds_of(parent) or any(map(goes_with_a_card, members)) else key
    for label_key, label in members.items():
        if label_key in LABEL_KEYS and labels_a_secret(label, members[key], label_key):
            return label
    if "cookie" in kinds_of(parent):
        return "token"
    return parent if labels_a_secret(parent, members[key]) else key


def _meant_in_pair(label: str, item: Any, parent: str) -> str:
    """A label adds to what the list's own name says."""
    return abridged(f"{parent} {label}") if labels_a_secret(label, item) else parent


def _is_pair(item: Any) -> bool:
    """As HTTP libraries list headers."""
    return type(item) is list and len(item) == 2 and type(item[0]) is str


def _is_option_of(before: Any, item: Any) -> bool:
    """As a command's arguments are listed: `["login", "--password", "..."]`."""
    return type(before) is str and before.startswith("--") and type(item) is str and not item.startswith("-")


def _by_name(kinds: tuple[str, ...], text: str, counts: Counts) -> str | None:
    folded = visible(text)[1].strip()
    if MARKER.fullmatch(folded) or not (found := withheld_as(kinds, folded)):
        return None
    counts[found[0]] = counts.get(found[0], 0) + 1
    return marker(*found)


def _inside_json(text: str, counts: Counts) -> str | None:
    """Tools often return JSON as a string, whose field names count as well. None for any other text."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        inner = msgspec.json.decode(text)
        masked = mask_value(inner, counts)
        return text if masked == inner else json.dumps(masked, ensure_ascii=False)
    except (msgspec.DecodeError, RecursionError):
        return None

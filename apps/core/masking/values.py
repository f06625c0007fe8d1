"""The masking rules for JSON values: by field name, then as text."""

import json
from typing import Any

import msgspec

from apps.core.masking import cards
from apps.core.masking.folding import fold, visible
from apps.core.masking.names import kinds_of, withheld_as
from apps.core.masking.prescan import Suspicion, suspicion
from apps.core.masking.text import MARKER, Counts, marker, mask_text

_SHORTEST_CARD = 13
_NUMBER_NAMES = frozenset({"number", "Number", "numero", "Numero", "número", "num"})


def mask_value(value: Any, counts: Counts, encoded: bytes | None = None) -> Any:
    """A masked copy of `value`, adding what it withheld to `counts`. `encoded` is its JSON, if at hand."""
    found = suspicion(encoded or msgspec.json.encode(value))
    if found is Suspicion.NONE:
        return value
    return walk(value, counts, shortest=_SHORTEST_CARD if found is Suspicion.CARDS else 1)


def walk(value: Any, counts: Counts, name: str = "", shortest: int = 1) -> Any:
    """The full rules, skipping leaves written with fewer than `shortest` characters."""
    kind = type(value)
    if kind is dict:
        return {
            key: walk(
                item, counts, "card" if key in _NUMBER_NAMES and _is_card(name, value) else key, shortest
            )
            for key, item in value.items()
        }
    if kind is list:
        return [walk(item, counts, name, shortest) for item in value]
    if (kind is not str and kind is not int) or len(text := str(value)) < shortest:
        return value
    if (kinds := kinds_of(name)) and (withheld := _by_name(kinds, text, counts)):
        return withheld
    if kind is int or (shortest > 1 and not any(cards.candidates(fold(text)))):
        return value
    as_json = _inside_json(text, counts)
    return mask_text(as_json or text, counts, after_card_talk="card" in kinds, is_json=as_json is not None)


def _is_card(name: str, members: dict[str, Any]) -> bool:
    """Payment APIs call a card's number just `number`."""
    return "card" in kinds_of(name) or any("cvv" in kinds_of(key) for key in members)


def _by_name(kinds: tuple[str, ...], text: str, counts: Counts) -> str | None:
    folded = fold(visible(text)[0]).strip()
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
        masked = walk(inner, counts)
        return text if masked == inner else json.dumps(masked, ensure_ascii=False)
    except (msgspec.DecodeError, RecursionError):
        return None

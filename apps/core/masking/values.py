"""The masking rules for JSON values: by field name, then as text."""

import json
import re
from functools import lru_cache
from typing import Any

import msgspec

from apps.core.masking import cards
from apps.core.masking.folding import fold, visible
from apps.core.masking.prescan import Suspicion, suspicion
from apps.core.masking.text import MARKER, Counts, marker, mask_text

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(rb"[a-z0-9]+")
_CARD_NAMES = {b"card", b"cartao", b"tarjeta", b"pan", b"cc"}
_CODE_NAMES = {b"cvv", b"cvv2", b"cvc", b"cvc2", b"cvn"}
_PASSWORD_NAMES = {b"password", b"passwd", b"passcode", b"senha", b"contrasena", b"pin"}
_SHORTEST_CARD = 13
_LONGEST_CACHED_NAME = 100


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
        return {key: walk(item, counts, key, shortest) for key, item in value.items()}
    if kind is list:
        return [walk(item, counts, name, shortest) for item in value]
    if (kind is not str and kind is not int) or len(text := str(value)) < shortest:
        return value
    if withheld := _by_name(name, text, counts):
        return withheld
    if kind is int or (shortest > 1 and not any(cards.candidates(fold(text)))):
        return value
    return mask_text(_inside_json(text, counts), counts)


def _by_name(name: str, text: str, counts: Counts) -> str | None:
    for kind in (_cached_kinds if len(name) <= _LONGEST_CACHED_NAME else _kinds)(name):
        folded = fold(visible(text)[0]).strip()
        digits = folded.translate(None, cards.SEPARATORS)
        if kind == "card":
            fits = cards.is_card_number(digits) and any(cards.candidates(folded))
        elif kind == "cvv":
            fits = folded.isdigit() and len(folded) in (3, 4)
        else:
            fits = not MARKER.fullmatch(folded)
        if fits:
            counts[kind] = counts.get(kind, 0) + 1
            return marker(kind, digits[-4:] if kind == "card" else b"")
    return None


def _kinds(name: str) -> tuple[str, ...]:
    words = set(_WORD.findall(fold(_CAMEL_CASE.sub(" ", visible(name)[0]))))
    named = {
        "secret": words & {b"secret", b"apikey"} or words >= {b"api", b"key"},
        "card": words & _CARD_NAMES,
        "cvv": words & _CODE_NAMES or words >= {b"security", b"code"},
        "password": words & _PASSWORD_NAMES,
    }
    return tuple(kind for kind, matches in named.items() if matches)


_cached_kinds = lru_cache(maxsize=4096)(_kinds)


def _inside_json(text: str, counts: Counts) -> str:
    """Tools often return JSON as a string, whose field names count as well."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        inner = msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text
    masked = walk(inner, counts)
    return text if masked == inner else json.dumps(masked, ensure_ascii=False)

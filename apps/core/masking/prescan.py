"""One quick look at a value's JSON, so that most values never meet the full rules.

It may only pass values that those rules would leave alone; a property test holds it to that.
"""

import re
from enum import Enum, auto

from apps.core.masking import cards
from apps.core.masking.folding import CONTROL, fold

_STEMS = (
    *(b"cvv", b"cvc", b"cvn", b"security", b"verification", b"seguranca", b"seguridad"),
    *(b"passw", b"passcode", b"senha", b"contrasena", b"clave", b"secret"),
)
_PIN = re.compile(rb"pin")
_HIDING_ESCAPE = re.compile(rb"\\[ubf/]")


class Suspicion(Enum):
    NONE = auto()
    CARDS = auto()
    ANYTHING = auto()


def suspicion(encoded: bytes) -> Suspicion:
    text = encoded.decode()
    folded = fold(text)
    if _may_hide_characters(encoded, folded) or _has_keyword(text, folded):
        return Suspicion.ANYTHING
    return Suspicion.CARDS if any(cards.candidates(folded)) else Suspicion.NONE


def _may_hide_characters(encoded: bytes, folded: bytes) -> bool:
    combining_accent = b"\xcc" in encoded or b"\xcd" in encoded
    return combining_accent or CONTROL in folded or _HIDING_ESCAPE.search(encoded) is not None


def _has_keyword(text: str, folded: bytes) -> bool:
    return (
        any(stem in folded for stem in _STEMS)
        or (b"@" in folded and b"://" in folded)
        or (b"key" in folded and b"api" in folded)
        # Not the "pin" of "shipping", but that of "pinCode".
        or any(not "a" <= text[pin.end() : pin.end() + 1] <= "z" for pin in _PIN.finditer(folded))
    )

"""One quick look at a value's JSON, so that most values never meet the full rules.

It may only pass values that those rules would leave alone; a property test holds it to that.
"""

import re
from enum import Enum, auto

from ahocorasick_rs import BytesAhoCorasick

from apps.core.masking import cards
from apps.core.masking.folding import CONTROL, fold

_STEMS = (
    *(b"cvv", b"cvc", b"cvn", b"security", b"verification", b"seguranca", b"seguridad"),
    *(b"passw", b"passcode", b"senha", b"contrasena", b"clave", b"secret"),
)
# These mean something only beside another, or at the end of a word.
_HINTS = (b"://", b"key", b"pin")
_WORDS = (*_STEMS, *_HINTS)
_find_words = BytesAhoCorasick(_WORDS).find_matches_as_indexes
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
    return (
        combining_accent or CONTROL in folded or (b"\\" in encoded and bool(_HIDING_ESCAPE.search(encoded)))
    )


def _has_keyword(text: str, folded: bytes) -> bool:
    hinted = set()
    for number, _start, end in _find_words(folded, overlapping=True):
        word = _WORDS[number]
        # Not the "pin" of "shipping", but that of "pinCode".
        if word not in _HINTS or (word == b"pin" and not "a" <= text[end : end + 1] <= "z"):
            return True
        hinted.add(word)
    return (b"://" in hinted and b"@" in folded) or (b"key" in hinted and b"api" in folded)

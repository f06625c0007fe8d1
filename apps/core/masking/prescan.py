"""One quick look at a text or at a value's JSON, so that most never meet the full rules.

It may only pass what those rules would leave alone; a property test holds it to that.
"""

import re
from collections.abc import Iterable
from string import ascii_lowercase

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from apps.core.masking import cards, credentials, vocabulary
from apps.core.masking.folding import CONTROL, FOLDED, fold

_LOWER_CASE = frozenset(ascii_lowercase)
_BACKSLASH = ord("\\")
_HIDING_ESCAPE = re.compile(rb"\\[ubf/]")
_FOLDED_SHAPES = FOLDED.translate(cards.SHAPES)
_SCHEMES = {b"bearer", b"basic"}
# These mean something only in a text that also has one of the others.
_HINTS = {
    b"security": (b"code",),
    b"verification": (b"card",),
    b"key": (b"api", b"private"),
    b"token": tuple(first for first, last in vocabulary.SECRET_ENDINGS if last == b"token"),
    b"://": (b"@",),
}


class _Words:
    def __init__(self, words: Iterable[bytes]) -> None:
        self._words = sorted(words)
        # Unlike a search for overlapping matches, this one looks at many bytes at a time.
        self._find = BytesAhoCorasick(self._words, MatchKind.LeftmostLongest).find_matches_as_indexes

    def found_in(self, text: str, shape: bytes) -> list[bytes]:
        """Not the "pin" of "shipping", but that of "pinCode"."""
        found = []
        for number, start, end in self._find(shape):
            if text[end : end + 1] not in _LOWER_CASE or not text[start + 1 : end].islower():
                found.append(self._words[number])
        return found


_SECRET_WORDS = _Words(
    {*vocabulary.CODE_NAMES, *vocabulary.PASSWORD_WORDS, *vocabulary.SECRET_NAMES, *_HINTS, *_SCHEMES}
    | {b"seguranca", b"seguridad", b"clave"}
)
# Among the others, a word of two letters would make the search three times as slow.
_SHORTEST_CARD_SIGN = _Words({b"cc"})
_CARD_SIGNS = _Words(
    {*vocabulary.CARD_WORDS, *vocabulary.CARD_NAMES, *cards.PRINTED_PARTS, b"month"} - {b"cc"}
)


def is_suspect_json(encoded: bytes) -> bool:
    return (_BACKSLASH in encoded and _HIDING_ESCAPE.search(encoded) is not None) or is_suspect(
        encoded.decode()
    )


def is_suspect(text: str) -> bool:
    shape = fold(text, _FOLDED_SHAPES)
    if CONTROL in shape:
        return True
    if (words := _SECRET_WORDS.found_in(text, shape)) and _may_name_a_secret(set(words), text, shape):
        return True
    if _CARD_SIGNS.found_in(text, shape) or _SHORTEST_CARD_SIGN.found_in(text, shape):
        return any(cards.candidates(fold(text)))
    return False


def _may_name_a_secret(words: set[bytes], text: str, shape: bytes) -> bool:
    for word in words - _SCHEMES:
        if word not in _HINTS or any(other in shape for other in _HINTS[word]):
            return True
    return bool(words & _SCHEMES) and any(credentials.after_schemes(text, fold(text)))

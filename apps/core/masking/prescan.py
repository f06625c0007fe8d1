"""One quick scan of a text or of a value's JSON, so that most of them never meet the full rules.

It must never pass something that those rules would change. A property test checks that.
"""

import re
from bisect import bisect_left
from string import ascii_lowercase

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apps.core.masking import cards, credentials, shapes, vocabulary
from apps.core.masking.folding import CONTROL, FOLDED, fold

_LOWER_CASE = frozenset(ascii_lowercase)
_BACKSLASH = ord("\\")
_HIDING_ESCAPE = re.compile(rb"\\[ubf/]")
_FOLDED_OUTLINES = FOLDED.translate(cards.OUTLINES)

# These mean something only in a text that also has one of the others.
_HINTS = {
    b"security": (b"code",),
    b"verification": (b"card",),
    b"key": (b"api", b"private", b"my key", b"your key", *vocabulary.SECRET_KEYS),
    b"://": (b"@",),
}
_SECRET_WORDS = {
    *(*vocabulary.CODE_NAMES, *vocabulary.PASSWORD_WORDS, *vocabulary.SECRET_NAMES, *vocabulary.TOKEN_NAMES),
    vocabulary.SHORT_PASSWORD_NAME,
    *(*vocabulary.HEADER_NAMES, *_HINTS, b"seguranca", b"seguridad", b"clave", b"chave"),
}
_CARD_SIGNS = {*vocabulary.CARD_WORDS, *vocabulary.CARD_NAMES, *cards.PRINTED_PARTS, b"month"}
_WORDS = _SECRET_WORDS | _CARD_SIGNS
_SCHEMES = {b"bearer ", b"basic "}
_LONG_NUMBER = b"0" * 14
_DIGITS = re.compile(rb"0+")
_ANCHORS = {anchor.decode() for anchor in shapes.ANCHORS}
_ANCHOR_OUTLINES = {anchor.translate(_FOLDED_OUTLINES) for anchor in shapes.ANCHORS}

_SOUGHT = sorted({*_WORDS, *_SCHEMES, *cards.PAYMENT_SIGNS, *_ANCHOR_OUTLINES})
_scan = BytesAhoCorasick(_SOUGHT, implementation=Implementation.DFA).find_matches_as_indexes


def is_suspect_json(encoded: bytes) -> bool:
    return (_BACKSLASH in encoded and _HIDING_ESCAPE.search(encoded) is not None) or is_suspect(
        encoded.decode()
    )


def is_suspect(text: str) -> bool:
    outline = fold(text, _FOLDED_OUTLINES)
    if CONTROL in outline:
        return True
    if not (matches := _scan(outline, True)):
        return False
    found, payment_signs, has_anchor = set(), [], False
    for number, start, end in matches:
        sought = _SOUGHT[number]
        if sought in cards.PAYMENT_SIGNS:
            payment_signs.append(start)
        elif sought in _WORDS:
            # The "pin" of "pinCode" counts, and that of "shipping" does not.
            if text[end : end + 1] not in _LOWER_CASE or not text[start + 1 : end].islower():
                found.add(sought)
        elif sought in _SCHEMES:
            found.add(sought)
        else:
            has_anchor = has_anchor or text[start:end] in _ANCHORS
    if payment_signs and _has_a_card_near(text, outline, payment_signs):
        return True
    if has_anchor and shapes.may_be_in(text):
        return True
    return bool(found) and _meets_a_rule(found, text, outline)


def _meets_a_rule(found: set[bytes], text: str, outline: bytes) -> bool:
    for word in found & _SECRET_WORDS:
        if word not in _HINTS or any(other in outline for other in _HINTS[word]):
            return True
    if found & _SCHEMES and any(credentials.after_schemes(text, fold(text))):
        return True
    return bool(found & _CARD_SIGNS) and any(cards.candidates(fold(text)))


def _has_a_card_near(text: str, outline: bytes, signs: list[int]) -> bool:
    """Looks further than the full rule does, because JSON's escapes make a text longer."""
    start = outline.find(_LONG_NUMBER)
    while start >= 0 and (number := _DIGITS.match(outline, start)):
        nearest = bisect_left(signs, start - 80)
        is_near = nearest < len(signs) and signs[nearest] < start + 100
        if is_near and cards.is_issued(fold(text[start : number.end()])):
            return True
        start = outline.find(_LONG_NUMBER, number.end())
    return False

"""One quick scan of a text or of a value's JSON, so that most of them never meet the full rules.

It must never pass something that those rules would change. A property test checks that.
"""

import re
from string import ascii_lowercase

from ahocorasick_rs import BytesAhoCorasick, Implementation

from apps.core.masking import cards, credentials, shapes, vocabulary
from apps.core.masking.folding import CONTROL, FOLDED, fold

_LOWER_CASE = frozenset(ascii_lowercase)
_BACKSLASH, _ZERO = b"\\0"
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
    *(*vocabulary.HEADER_NAMES, *_HINTS, b"seguranca", b"seguridad", b"clave", b"chave"),
}
_CARD_SIGNS = {*vocabulary.CARD_WORDS, *vocabulary.CARD_NAMES, *cards.PRINTED_PARTS, b"month"}
_WORDS = _SECRET_WORDS | _CARD_SIGNS
_SCHEMES = {b"bearer ", b"basic "}
_LONG_NUMBER = b"0" * 14
# Read from the text itself, where most long numbers show at once that no card starts like them.
_CARD_LIKE = re.compile(r"(?:4|5[0-5]|2[2-7]|3[04-8]|6[02-5]|[^\0-\x7f]|.[^\0-\x7f])\d{12,15}+(?!\d)")
_ANCHORS = {anchor.decode() for anchor in shapes.ANCHORS}
_ANCHOR_OUTLINES = {anchor.translate(_FOLDED_OUTLINES) for anchor in shapes.ANCHORS}

_SOUGHT = sorted({*_WORDS, *_SCHEMES, _LONG_NUMBER, *_ANCHOR_OUTLINES})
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
    found, has_anchor = set(), False
    for number, start, end in matches:
        sought = _SOUGHT[number]
        if sought is _LONG_NUMBER:
            # A longer number matches again at each further digit.
            if start and outline[start - 1] == _ZERO:
                continue
            if (digits := _CARD_LIKE.match(text, start)) and _may_be_paid_with(text, start, digits.end()):
                return True
        elif sought in _WORDS:
            # The "pin" of "pinCode" counts, and that of "shipping" does not.
            if text[end : end + 1] not in _LOWER_CASE or not text[start + 1 : end].islower():
                found.add(sought)
        elif sought in _SCHEMES:
            found.add(sought)
        else:
            has_anchor = has_anchor or text[start:end] in _ANCHORS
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


def _may_be_paid_with(text: str, start: int, end: int) -> bool:
    """Looks twice as far as the full rule does, because JSON's escapes make a text longer."""
    if not cards.is_issued(fold(text[start:end])):
        return False
    return cards.PAYMENT_SIGN.search(fold(text[max(0, start - 80) : end + 80])) is not None

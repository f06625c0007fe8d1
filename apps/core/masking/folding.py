"""Turns text into lower-case bytes without accents, one byte for each character, for the rules to match."""

import re
import unicodedata
from collections.abc import Sequence

CONTROL = b"\0"

# Terminal escapes, control characters, combining accents, zero-width spaces: skipped when matching.
_IGNORED = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u0300-\u036f\u200b]")
# Typographic spaces and hyphens, which models and word processors put between groups of digits.
_LOOKALIKES = (
    *((space, " ") for space in "\u2007\u2009\u202f"),
    *((hyphen, "-") for hyphen in "\u2010\u2011\u2013"),
    ("\u200b", "\0"),
)


def _folded_byte(character: str) -> int:
    if _IGNORED.match(character):
        return CONTROL[0]
    if character == "\xa0":
        return ord(" ")
    return ord(unicodedata.normalize("NFD", character)[0].lower())


_FOLDED = bytes(_folded_byte(chr(code)) for code in range(256))


def fold(text: str) -> bytes:
    try:
        return text.encode("latin-1").translate(_FOLDED)
    except UnicodeEncodeError:
        for lookalike, plain in _LOOKALIKES:
            text = text.replace(lookalike, plain)
        return text.encode("latin-1", "replace").translate(_FOLDED)


def visible(text: str) -> tuple[str, Sequence[int]]:
    """The text without ignored characters, and where each remaining character stood."""
    if not _IGNORED.search(text):
        return text, range(len(text))
    positions: list[int] = []
    start = 0
    for ignored in _IGNORED.finditer(text):
        positions += range(start, ignored.start())
        start = ignored.end()
    positions += range(start, len(text))
    return _IGNORED.sub("", text), positions

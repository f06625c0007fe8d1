"""Turns text into lower-case bytes without accents, one byte for each character, for the rules to match."""

import re
import unicodedata
from collections.abc import Sequence

CONTROL = 0

# Soft hyphens, zero-width characters and marks of direction, which come along when text is pasted.
_INVISIBLE = (
    "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
)
_COMBINING_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
# With terminal escapes and control characters, these are skipped when matching.
_IGNORED = re.compile(
    rf"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f{_INVISIBLE}{_COMBINING_ACCENTS}]"
)
# What word processors, models and other scripts' keyboards write in place of ASCII.
_PLAIN = {
    **{code: str(int(chr(code))) for code in range(0x100, 0x20000) if chr(code).isdecimal()},
    **{ord(wide): unicodedata.normalize("NFKC", wide) for wide in "－．：＝"},
    **{code: chr(code - 0xFEE0) for code in (*range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B))},
    **dict.fromkeys((*range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), " "),
    **dict.fromkeys((*range(0x2010, 0x2014), 0x2212), "-"),
    **dict.fromkeys(map(ord, _INVISIBLE + _COMBINING_ACCENTS), "\0"),
}
# One range for the higher planes, where `re` would try each character of a set in turn.
_LOOKALIKES = re.compile(
    "["
    + "".join(chr(code) for code in _PLAIN if code <= 0xFFFF)
    + "\U00010000-\U0001efff\U0001fbf0-\U0001fbf9]+"
)
_ASCII = bytes(range(128))


def _folded_byte(character: str) -> int:
    if _IGNORED.match(character):
        return CONTROL
    if character == "\xa0":
        return ord(" ")
    return ord(unicodedata.normalize("NFD", character)[0].lower())


FOLDED = bytes(_folded_byte(chr(code)) for code in range(256))


def fold(text: str, table: bytes = FOLDED) -> bytes:
    """`table` may be `FOLDED` with a further translation, which then costs nothing."""
    try:
        return text.encode("latin-1").translate(table)
    except UnicodeEncodeError:
        # Most such text is ASCII but for a few quotes or emoji, and dropping ASCII is quicker than a search.
        if _LOOKALIKES.search(text.encode(errors="ignore").translate(None, _ASCII).decode()):
            text = _LOOKALIKES.sub(lambda found: found[0].translate(_PLAIN), text)
        return text.encode("latin-1", "replace").translate(table)


def visible(text: str) -> tuple[str, bytes, Sequence[int]]:
    """The text without ignored characters, its folded form, and where each remaining character stood."""
    if CONTROL not in (folded := fold(text)):
        return text, folded, range(len(text))
    positions: list[int] = []
    start = 0
    for ignored in _IGNORED.finditer(text):
        positions += range(start, ignored.start())
        start = ignored.end()
    positions += range(start, len(text))
    shown = _IGNORED.sub("", text)
    return shown, fold(shown), positions

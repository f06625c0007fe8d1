"""Takes case and accents out of UTF-8 text, one character at a time.

In folded text, every byte above ASCII is part of a letter.
"""

import re
import unicodedata
from bisect import bisect_right
from functools import cache
from itertools import accumulate

_ASCII = bytes(range(128))
# Letters that Unicode does not take apart, and that people type without their stroke or as two.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "đ": "d", "ð": "d", "ł": "l", "ı": "i", "æ": "ae", "œ": "oe"})
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean put no space where a word or its ending begins. Each
# of their characters counts as a word, and a search for several of them is a phrase.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]"
)
# Replacing up to this many characters one by one is quicker than looking up every character of the text.
_FEW = 24


def _folded(character: str) -> str:
    category = unicodedata.category(character)
    if character.isascii():
        return character.lower()
    if category == "Cf" or unicodedata.combining(character) or "\ufe00" <= character <= "\ufe0f":
        return ""
    if category == "Nd":
        return str(int(character))
    if category[0] not in "LMN":
        return "-" if category == "Pd" or character == "\u2212" else " " if category[0] == "Z" else "?"
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    bare = unicodedata.normalize("NFC", "".join(part for part in parts if not unicodedata.combining(part)))
    return _UNSPACED.sub(r" \g<0> ", bare.translate(_PLAIN_LETTERS).replace("\u2044", "/"))


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        return self.setdefault(code, _folded(chr(code)))


_FOLDS = _Folds()
# The accented letters of Western Europe are the byte C3 and one more, so one pass over the bytes folds them.
_WESTERN = {chr(code) for code in range(0xC0, 0x100) if re.fullmatch("[a-z?]", _FOLDS[code])}
_SECOND_BYTES = {letter.encode()[1]: ord(_FOLDS[ord(letter)]) for letter in _WESTERN}
_WESTERN_FOLDS = bytes(_SECOND_BYTES.get(byte, byte) for byte in range(256)).lower()
_WITHOUT_OTHER_SCRIPTS = (_ASCII + b" " * 128).lower()


def fold(text: bytes) -> bytes:
    return folds_of(text)[0]


def folds_of(text: bytes) -> list[bytes]:
    """The folded text and, if a letter of another script may touch an ASCII word, its ASCII alone.

    An erasure takes an address out of `дляana@example.com`, so the index needs `ana` as a word too.
    """
    if text.isascii():
        return [text.lower()]
    if (western := _fold_western(text)).isascii():
        return [western]
    unusual = _unusual_in(text)
    if all(folded in ("?", "-", " ") for folded in unusual.values()):
        return [_fold(text, unusual)]
    return [_fold(text, unusual), text.translate(_WITHOUT_OTHER_SCRIPTS)]


def _unusual_in(text: bytes) -> dict[str, str]:
    """The characters that are neither ASCII nor Western letters, each with its folded form."""
    return {one: _FOLDS[ord(one)] for one in set(text.translate(None, _ASCII).decode()) - _WESTERN}


def _fold(text: bytes, unusual: dict[str, str]) -> bytes:
    if len(unusual) > _FEW or not all(map(str.isascii, unusual.values())):
        return text.decode().translate(_FOLDS).encode()
    for character, folded in unusual.items():
        text = text.replace(character.encode(), folded.encode())
    return _fold_western(text)


def _fold_western(text: bytes) -> bytes:
    return text.translate(_WESTERN_FOLDS, b"\xc3")


def source_of(text: str, position: int) -> int:
    """Which character of `text` gave the byte at this position of its folded form."""
    start = 0
    for step in (16_384, 256):
        while start < len(text) and (length := len(fold(text[start : start + step].encode()))) <= position:
            start, position = start + step, position - length
    ends = list(accumulate(map(_length_when_folded, text[start : start + 256])))
    return start + bisect_right(ends, position)


@cache
def _length_when_folded(character: str) -> int:
    return len(_FOLDS[ord(character)].encode())

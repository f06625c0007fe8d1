"""Reads through the encodings that tools put around text, and remembers where each character came from."""

import base64
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from string import ascii_letters, digits
from typing import NamedTuple

from apps.core.escapes import DEEPEST, ESCAPE, decodings, unescaped

# The escapes that can hide a letter or a digit, or put one between the parts of a handle.
_HIDING = re.compile(rb"%[0-9A-Fa-f]{2}|&#?\w{1,10};|\\[ux][0-9A-Fa-f]|=\\+[rn]|\?=|\xef[\xbc\xbd]")
_NOT_ALPHANUMERIC = bytes(set(range(256)) - set((ascii_letters + digits).encode()))

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}(?:\r?\n[A-Za-z0-9+/_-]+)*")
_BASE64_LINE = re.compile(r"[^\r\n]+")
_BEFORE_BASE64 = re.compile(r"[/_\n-]")
_FROM_URL_SAFE, _TO_URL_SAFE = str.maketrans("-_", "+/"), str.maketrans("+/", "-_")


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


def edits_through_escapes(
    text: str, find: Callable[[str], Iterable[Edit]], depth: int = DEEPEST
) -> Iterator[Edit]:
    """Yields the edits that `find` asks for, in the text as it is and after each round of decoding.

    Every round is searched, because decoding can be wrong: the `%55` of `LIKE '%5511912345678'` is no escape.
    """
    yield from find(text)
    if depth and (decoded := _Decoded(text)).text != text:
        for start, end, replacement in edits_through_escapes(decoded.text, find, depth - 1):
            yield Edit(decoded.source_of(start)[0], decoded.source_of(end - 1)[1], replacement)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Edits that overlap become one, with the replacement of the first."""
    pieces: list[str] = []
    reached = 0
    for start, end, replacement in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if start >= reached:
            pieces += text[reached:start], replacement
        reached = max(reached, end)
    return "".join(pieces) + text[reached:]


class _Decoded:
    """A text after one round of decoding."""

    def __init__(self, source: str) -> None:
        # For each escape: its span in `text`, then its span in the source.
        self._escapes = [(0, 0, 0, 0)]
        self.text = ESCAPE.sub(self._note, source)

    def _note(self, escape: re.Match[str]) -> str:
        plain = unescaped(escape)
        _start, end, _source_start, source_end = self._escapes[-1]
        start = end + escape.start() - source_end
        self._escapes.append((start, start + len(plain), *escape.span()))
        return plain

    def source_of(self, position: int) -> tuple[int, int]:
        """Returns the span, in the source, of the character at this position."""
        last = bisect_right(self._escapes, position, key=lambda escape: escape[0]) - 1
        _start, end, source_start, source_end = self._escapes[last]
        if position < end:
            return source_start, source_end
        return source_end + position - end, source_end + position - end + 1


def flattened(text: str | bytes) -> bytes:
    """Keeps only the ASCII letters and digits, in lower case."""
    data = text if isinstance(text, bytes) else text.encode(errors="ignore")
    return data.translate(None, _NOT_ALPHANUMERIC).lower()


def readings(data: bytes) -> bytes:
    """Flattens stored JSON as it is, and again after each round of decoding if it has escapes."""
    forms = [flattened(data)]
    if _HIDING.search(data):
        forms += map(flattened, decodings(data.decode(errors="ignore")))
    elif b"\\" in data:
        # Base64 in mail is broken into lines.
        forms.append(flattened(data.replace(b"\\r", b"").replace(b"\\n", b"")))
    return b" ".join(forms)


def base64_hints(piece: str) -> set[bytes]:
    """Returns the flattened base64 of `piece`, for each of the three offsets at which it may be encoded."""
    data = piece.encode()
    return {
        # The characters at each end also depend on the neighbouring bytes, so they are left out.
        flattened(base64.b64encode(bytes(lead) + data)[(lead * 8 + 5) // 6 : (lead + len(data)) * 8 // 6])
        for lead in range(3)
    }


def edits_in_base64(text: str, hints: Iterable[bytes], overwrite: Callable[[str], str]) -> Iterator[Edit]:
    """Yields edits to the base64 in a text. `overwrite` gets the decoded bytes as Latin-1, and must keep their length.

    Only the characters that encode the changed bytes are edited, so a file or an id keeps its structure.
    """
    for run in _BASE64.finditer(text):
        flat = flattened(run[0])
        if not any(hint in flat for hint in hints):
            continue
        # The encoded part may follow a path or a prefix that is written in the same characters.
        prefixes = _BEFORE_BASE64.finditer(text, run.start(), min(run.end(), run.start() + 100))
        for start in {*range(run.start(), run.start() + 4), *(prefix.end() for prefix in prefixes)}:
            yield from _edits_in_run(text, start, run.end(), overwrite)


def _edits_in_run(text: str, start: int, end: int, overwrite: Callable[[str], str]) -> Iterator[Edit]:
    written = "".join(text[start:end].split())
    standard = written.translate(_FROM_URL_SAFE)
    padded = standard + "A" * (-len(standard) % 4)
    plain = base64.b64decode(padded).decode("latin-1")
    if (clean := overwrite(plain)) == plain:
        return
    encoded = base64.b64encode(clean.encode("latin-1")).decode()
    in_its_alphabet = encoded if "+" in written or standard == written else encoded.translate(_TO_URL_SAFE)
    places = (place for line in _BASE64_LINE.finditer(text, start, end) for place in range(*line.span()))
    for place, old, new, spelled in zip(places, standard, encoded, in_its_alphabet, strict=False):
        if old != new:
            yield Edit(place, place + 1, spelled)
